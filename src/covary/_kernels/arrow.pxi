# Columns that come through Arrow's C interface.

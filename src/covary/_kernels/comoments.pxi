# The p × p co-moments: read a block of rows, pack it into strips, and multiply by tiles.

cdef enum:
    PADDING = 16  # columns come in multiples of this, which suits every vector width


cdef inline void pack_strip(const double* stage, Py_ssize_t width, Py_ssize_t rows,
                            const double* roots, real* strip, Py_ssize_t step,
                            Powers* sums) noexcept nogil:
    """Copy one vector's width of the rows, each times the root of its weight, and sum them."""
    cdef Powers block = no_sums().x
    cdef vec x, factor
    cdef Py_ssize_t i
    for i in range(rows):
        x = load(stage + i * width)
        if roots != NULL:
            factor = splat(roots[i])
            x = keep(positive(factor), x)
            add_power(&block, x, x * factor * factor)
            x *= factor
        else:
            add_power(&block, x, x)
        if real is double:
            store(strip + i * step, x)
        else:
            store_floats(strip + i * step, x)
    add_powers(sums, block)


cdef void multiply_strips(const vector* panel, Py_ssize_t height, Py_ssize_t rows,
                          Py_ssize_t first, Py_ssize_t stop, double* products,
                          Py_ssize_t width) noexcept nogil:
    """Add panel.T @ panel[:, first:stop] to `products`, on and above the diagonal."""
    cdef Py_ssize_t values = LANES if vector is vec else FLOAT_LANES
    cdef Py_ssize_t i, skipped, vectors, j = first // values
    while j * values < stop:
        vectors = tile_vectors(round_up(stop, values) // values - j)
        for i from 0 <= i < min((j + vectors) * values, stop) by LANES:
            skipped = max(i // values - j, 0)
            tile_of(<const char*>(panel + i // values * height) + i % values * sizeof(float),
                    panel + (j + skipped) * height,
                    products + i * width + (j + skipped) * values - first,
                    Product(rows, 1, values, 1, height, width, True), vectors - skipped)
        j += vectors


cdef void weigh_rows(Table weights, Py_ssize_t row, Py_ssize_t rows, bint omit,
                     const double* stage, Py_ssize_t width, Py_ssize_t columns,
                     double* out) noexcept nogil:
    """The weight of each row, padded with zeros. With `omit`, a row with a gap has none."""
    cdef Py_ssize_t i, j
    cdef mask complete
    for i in range(round_up(rows, LANES)):
        out[i] = i < rows
    if weights is not None:
        read_column(weights, row, rows, 0, no_centre(), out)
    for i in range(rows if omit else 0):
        complete = is_number(zero())
        for j from 0 <= j < columns by LANES:
            complete &= is_number(load(stage + i * width + j))
        out[i] *= not any_lane(~complete)


def mark_complete(Table table not None, unsigned char[::1] complete):
    """Mark the rows that have no NaN."""
    cdef Py_ssize_t i, rows, row = 0, p = table.columns, width = round_up(p, LANES)
    cdef Py_ssize_t height = min(round_up(4096 // width + 1, 8), 256)
    cdef Arena arena = Arena()
    cdef double* stage = arena.zeros(height * (width + 1) + 2 * p)
    cdef double* flags = stage + height * width
    cdef Shift none = Shift(flags + height, flags + height + p, flags + height + p)
    with nogil:
        fill_with(1, none.scale, p)
        while row < table.rows:
            rows = min(height, table.rows - row)
            read(table, row, rows, 0, p, none, stage, width)
            weigh_rows(None, row, rows, True, stage, width, p, flags)
            for i in range(rows):
                complete[row + i] = flags[i] != 0
            row += rows


cdef void expand_gaps(double* stage, Py_ssize_t width, Py_ssize_t rows,
                      Py_ssize_t padded) noexcept nogil:
    """Turn each row x into [x², x, 1], all zero where x is missing."""
    cdef Py_ssize_t i, j
    cdef vec x
    cdef double* at
    for i in range(rows):
        for j from 0 <= j < padded by LANES:
            at = stage + i * width + j
            x = load(at)
            store(at, keep(is_number(x), x * x))
            store(at + padded, keep(is_number(x), x))
            store(at + 2 * padded, keep(is_number(x), splat(1)))


def guess_shift(Table table not None, Table weights, bint omit):
    """A first centre for each column: its rows are scale, origin and offset."""
    cdef Py_ssize_t i, j, p = table.columns, width = round_up(p, LANES)
    cdef Py_ssize_t rows = min(table.rows, <Py_ssize_t>PILOT_ROWS), row = (table.rows - rows) // 2
    result = zeros((3, p))
    cdef Shift shift = shift_in(result, p)
    cdef Arena arena = Arena()
    cdef double* values = arena.zeros(rows * width)
    cdef double strip[PILOT_ROWS][LANES]
    cdef double strip_weights[PILOT_ROWS][LANES]
    cdef double row_weights[PILOT_ROWS]
    for j in range(p):
        shift.scale[j] = 1
    read(table, row, rows, 0, p, shift, values, width)
    weigh_rows(weights, row, rows, omit, values, width, p, row_weights)
    for j from 0 <= j < p by LANES:
        for i in range(rows):
            store(strip[i], load(values + i * width + j))
            store(strip_weights[i], splat(row_weights[i]))
        store_first(shift.origin + j, pilot_origin(strip[0], NULL, strip_weights[0], rows, LANES),
                    lanes_left(p - j))
    return result


@cython.final
cdef class Products:
    """Sums of products about a fixed centre, over some of a table's rows.

    The columns are the table's p, padded to `padded`; then, if `derive` is a matrix, the columns
    row @ derive; or, with `pairwise`, as `expand_gaps` lays them out. Only the products with the
    columns from `first` on are kept. The weights are raised to `power`: 0, 1 or 2.
    """
    cdef Table table, row_weights
    cdef bint omit, pairwise
    cdef int power
    cdef object derive, shift
    cdef Arena arena
    cdef Weights weights
    cdef Powers* powers
    cdef double* data
    cdef Py_ssize_t width
    cdef readonly Py_ssize_t padded, first, columns
    cdef readonly object values

    def __cinit__(self, Table table not None, Table weights, bint omit, shift, derive=None,
                  Py_ssize_t derived=0, bint pairwise=False, int power=1):
        self.table, self.row_weights, self.omit, self.pairwise = table, weights, omit, pairwise
        self.shift, self.derive, self.power = shift, derive, power
        self.padded = round_up(table.columns, LANES)
        self.first = self.padded if pairwise or derived else 0
        self.columns = 3 * self.padded if pairwise else (
            self.padded + derived if derived else table.columns)
        self.width = panel_width(round_up(self.columns - self.first, FLOAT_LANES))
        self.values = zeros((round_up(self.columns, LANES), self.width))
        self.data = doubles(self.values, 0)
        self.arena = Arena()
        self.powers = <Powers*>self.arena.zeros(3 * round_up(self.columns, LANES))

    def add_rows(self, Py_ssize_t row, Py_ssize_t stop, bint single=False, int part=0,
                 int parts=1):
        """Add rows, in float32 arithmetic if `single`. Threads may share them out by `part`."""
        cdef Py_ssize_t p = self.table.columns, derived = self.columns - self.padded
        cdef Py_ssize_t left = self.boundary(part, parts), right = self.boundary(part + 1, parts)
        cdef Py_ssize_t width = panel_width(self.columns), i, j, rows
        cdef Py_ssize_t height = min(block_height(self.columns, self.columns - self.first),
                                     round_up(stop - row, LANES))
        cdef Py_ssize_t strip_height = height + 1  # staggers the strips across cache sets
        cdef Shift shift = shift_in(self.shift, p)
        cdef const double* derive = NULL
        if self.derive is not None:
            derive = doubles(self.derive, p * round_up(derived, PADDING))
        cdef Arena arena = Arena()
        cdef double* stage = arena.zeros(height * width)
        cdef double* panel = arena.zeros(strip_height * round_up(self.columns, FLOAT_LANES))
        cdef double* roots = arena.take(height) if self.omit or self.row_weights else NULL
        cdef Powers* powers = self.powers if part == parts - 1 else <Powers*>arena.zeros(3 * width)
        cdef Weights weights = no_sums().weights, block
        # Repeated rows round alike, so a long run of blocks is added up in two stages.
        cdef Py_ssize_t blocks = 0, size = round_up(self.columns, LANES) * self.width
        cdef Py_ssize_t stage_blocks = <Py_ssize_t>sqrt((stop - row) / height) + 8
        cdef bint staged = parts == 1 and stop - row > 2 * stage_blocks * height and size < 2**17
        cdef double* recent = arena.zeros(size) if staged else self.data
        with nogil:
            if roots == NULL:
                weights = unit_weights(splat(stop - row))
            while row < stop:
                rows = min(height, stop - row)
                read(self.table, row, rows, 0, p, shift, stage, width)
                if roots != NULL:
                    weigh_rows(self.row_weights, row, rows, self.omit, stage, width, p, roots)
                    block = no_sums().weights
                    for i from 0 <= i < rows by LANES:
                        add_weight(&block, load(roots + i))
                        if self.power < 2:
                            store(roots + i, root(load(roots + i)) if self.power else
                                  keep(positive(load(roots + i)), splat(1)))
                    add_weights(&weights, block)
                if derive != NULL:
                    multiply_rows(stage, width, rows, p, derive, round_up(derived, PADDING),
                                  derived, stage + self.padded, width)
                elif self.pairwise:
                    expand_gaps(stage, width, rows, self.padded)
                for j from 0 <= j < right by LANES:
                    if single:
                        pack_strip(stage + j, width, rows, roots, <float*>panel + j % FLOAT_LANES
                                   + (j - j % FLOAT_LANES) * strip_height, FLOAT_LANES,
                                   &powers[j // LANES])
                    else:
                        pack_strip(stage + j, width, rows, roots, panel + j * strip_height, LANES,
                                   &powers[j // LANES])
                if single:
                    multiply_strips(<const fvec*>panel, strip_height, rows, left, right,
                                    recent + left - self.first, self.width)
                else:
                    multiply_strips(<const vec*>panel, strip_height, rows, left, right,
                                    recent + left - self.first, self.width)
                row, blocks = row + rows, blocks + 1
                if staged and (row == stop or blocks % stage_blocks == 0):
                    for i in range(size):
                        self.data[i], recent[i] = self.data[i] + recent[i], 0
        if part == parts - 1:
            add_weights(&self.weights, weights if roots == NULL else pooled_weights(weights))
        return self

    cdef Py_ssize_t boundary(self, int part, int parts) noexcept:
        """The first column of a part. Parts hold about equal areas of the triangle."""
        if part == parts:
            return self.columns
        cdef double area = <double>self.columns * self.columns - <double>self.first * self.first
        cdef double column = sqrt(<double>self.first * self.first + area * part / parts)
        return self.first + (<Py_ssize_t>column - self.first) // PADDING * PADDING

    def add(self, Products other not None):
        """Add the sums over other rows of the same table."""
        cdef Py_ssize_t i
        with nogil:
            add_weights(&self.weights, other.weights)
            for i in range(round_up(self.columns, LANES) // LANES):
                add_powers(&self.powers[i], other.powers[i])
            for i in range(round_up(self.columns, LANES) * self.width):
                self.data[i] += other.data[i]
        return self

    def totals(self):
        """The count, weight and divisor of the rows."""
        return (<Py_ssize_t>lane(self.weights.count, 0), lane(self.weights.total, 0),
                lane(divisor_of(self.weights), 0))

    def sums(self):
        """The weighted sum of each column."""
        result = empty(self.columns)
        cdef double* out = doubles(result, self.columns)
        cdef Py_ssize_t j
        for j from 0 <= j < self.columns by LANES:
            store_first(out + j, self.powers[j // LANES].first, lanes_left(self.columns - j))
        return result

    def settle(self, bint last):
        """The means, as a shift, and the centred co-moments, which take the place of `values`.

        Unless `last`, return None if the sums lost digits, and improve the shift for another pass.
        """
        cdef Py_ssize_t j, p = self.columns
        means = empty((3, p))
        cdef Shift shift = shift_in(self.shift, p), mean = shift_in(means, p)
        cdef double* deviations = self.arena.take(2 * self.padded)
        cdef double* sums = deviations + self.padded
        cdef bint again = False
        cdef Centre centre
        cdef Powers powers
        cdef vec deviation
        cdef int count
        for j from 0 <= j < p by LANES:
            count, powers = lanes_left(p - j), self.powers[j // LANES]
            centre = load_centre(shift, j, count)
            deviation = ratio_or_zero(powers.first, self.weights.total)
            store_centre(mean, j, mean_from(centre, deviation), count)
            store(sums + j, or_nan(is_finite(deviation), powers.first))
            store(deviations + j, or_nan(is_finite(deviation), deviation))
            again |= any_lane(recentre(&centre, powers, self.weights.total, 0.9))
            store_centre(shift, j, centre, count)
        if again and not last:
            return None
        with nogil:
            centre_products(self.data, self.width, p, sums, deviations)
        return means, ndarray((p, p), buffer=self.values)


cdef inline Py_ssize_t block_height(Py_ssize_t columns, Py_ssize_t kept) noexcept nogil:
    """Rows per block: few enough that the panels stay in cache, and enough to repay each
    tile's trip to the products."""
    if columns > 4 * kept and columns > 512:
        return 64
    return 128 if columns <= 16 else 64 if columns <= 64 else 128 if columns <= 256 else 256


cdef void centre_products(double* matrix, Py_ssize_t width, Py_ssize_t p, const double* sums,
                          const double* deviations) noexcept nogil:
    """Turn a padded upper triangle about a shift into full, contiguous co-moments."""
    cdef Py_ssize_t i, j, top, left
    for i in range(p):
        for j in range(i, p):
            matrix[i * p + j] = matrix[i * width + j] - sums[i] * deviations[j]
    for top in range(0, p, 32):
        for left in range(0, top + 1, 32):
            for i in range(top, min(top + 32, p)):
                for j in range(left, min(left + 32, i)):
                    matrix[i * p + j] = matrix[j * p + i]


def to_covariances(comoments, scales, double count, double weight, double divisor, double ddof):
    """Turn co-moments into covariances, in place."""
    cdef Py_ssize_t i, j, p = len(comoments)
    cdef double* row = doubles(comoments, p * p)
    cdef const double* scale = doubles(scales, p)
    cdef vec by = degrees(splat(count), splat(weight), splat(divisor), ddof)
    cdef int n
    for i in range(p):
        for j from 0 <= j < p by LANES:
            n = lanes_left(p - j)
            store_first(row + j, covariance(load_first(row + j, n), by, splat(scale[i]),
                                            load_first(scale + j, n)), n)
        row += p
    return comoments


def to_correlations(comoments):
    """Turn co-moments into correlations, in place."""
    cdef Py_ssize_t i, j, p = len(comoments)
    cdef double* row = doubles(comoments, p * p)
    cdef Arena arena = Arena()
    cdef double* norms = arena.zeros(p + LANES)
    cdef int n
    for i in range(p):
        norms[i] = sqrt(row[i * p + i])
    for i in range(p):
        for j from 0 <= j < p by LANES:
            n = lanes_left(p - j)
            store_first(row + j, correlation(load_first(row + j, n), splat(norms[i]),
                                             load(norms + j)), n)
        row[i] = round(row[i])  # exactly 1, or NaN
        row += p
    return comoments

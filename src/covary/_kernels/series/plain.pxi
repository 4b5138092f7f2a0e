# The short way to a statistic, for plain arrays that fit already. Lining arguments up in Python
# takes as long as summing 15,000 values.

cpdef bint needs_no_unit(double heaviest) noexcept:
    """Whether the products of weights up to this one stay in range."""
    return 1e-60 < heaviest < 1e60


cdef Table plain_partner(y, x, bint turned=False):
    """As `plain_table`, for an array of the same shape as x."""
    cdef Table table = plain_table(y, turned)
    alike = table is not None and np.PyArray_SAMESHAPE(<np.ndarray>x, <np.ndarray>y)
    return table if alike else None


cdef Table plain_weights(weights, Table x):
    """For every column of x. None unless there is one per row, and they are valid as they are."""
    cdef Table table = plain_table(weights)
    if table is None or table.chunks.ndim > 1 or table.rows != x.rows:
        return None
    least, most = extremes(table)
    return table_of(weights, x.columns) if least >= 0 and needs_no_unit(most) else None


def answer_plainly(str statistic, x, y, weights, axis, double ddof, nan_policy):
    """The statistic of each series, or None if the arguments are anything but plain. There is an
    axis for the fields if they are several, and one for the series unless x is 1-D."""
    cdef bint omit = nan_policy == "omit"
    if type(axis) is not int or not (axis == 0 or axis == 1) or not (
            omit or nan_policy == "propagate"):
        return None
    cdef Table right = None, each = None, left = plain_table(x, axis)
    if left is None or axis >= left.chunks.ndim:
        return None
    if y is not None and (right := plain_partner(y, x, axis)) is None:
        return None
    if weights is not None and (each := plain_weights(weights, left)) is None:
        return None
    cdef Answer answer = Answer.flat(STATISTICS[statistic], left.columns, ddof)
    answer_series(left, right, each, omit, answer, 0)
    return answer.data[0] if left.chunks.ndim == answer.fields == 1 else answer.values

# The leading principal axes of a table that has few rows, from one centred copy in cache. The
# general routes spend longer between their steps than this does on all of them.

cdef bint centre_panel(double* panel, Py_ssize_t rows, Py_ssize_t p, Py_ssize_t width,
                       const double* weights, vec weight, double divisor,
                       double* out) noexcept nogil:
    """Centre the rows and multiply them by their weights' roots; with a `divisor`, standardise
    too. The roots follow the `weights`, from the next whole vector. `out` gets origins, offsets
    and norms. Return whether the squares are all in range."""
    cdef Py_ssize_t i, j, heaviest = 0
    cdef vec x, origin, deviation, size
    cdef Powers sums
    cdef Centre mean
    cdef int count
    cdef const double* roots = weights + round_up(rows, LANES)
    for i in range(rows):
        heaviest = i if weights[i] > weights[heaviest] else heaviest
    for j from 0 <= j < p by LANES:
        origin, deviation = load(panel + heaviest * width + j), zero()
        sums = Powers(zero(), zero(), zero())
        for i in range(rows):
            x = load(panel + i * width + j) - origin if weights[i] else zero()
            deviation = muladd(splat(weights[i]), x, deviation)
            store(panel + i * width + j, x)
        deviation /= weight
        for i in range(rows):
            x = (load(panel + i * width + j) - deviation) * roots[i]
            add_power(&sums, x, x)
            store(panel + i * width + j, x)
        sums.first, sums.bits, size = zero(), magnitude(sums.bits), root(sums.second)
        if any_lane(doubtful(sums, weight, 1) | ~is_finite(size)):
            return False
        x = ratio_or_zero(splat(sqrt(divisor)), size) if divisor else zero()
        for i in range(rows if divisor else 0):
            store(panel + i * width + j, load(panel + i * width + j) * x)
        mean, count = mean_from(Centre(splat(1), origin, zero()), deviation), lanes_left(p - j)
        store_first(out + j, mean.origin, count)
        store_first(out + p + j, mean.offset, count)
        store_first(out + 2 * p + j, size, count)
    return True


def small_pca(Table table not None, Table weights, bint omit, bint scale, Py_ssize_t count,
              double resolved):
    """The rows' count, weight and divisor; the columns' origins, offsets and norms; and the
    leading singular values and axes. None if the data are unusual in any way, or an eigenvalue
    is below `resolved` times the largest and cannot be measured on the rows instead."""
    cdef Py_ssize_t i, j, k, n = table.rows, p = table.columns, side = min(n, p)
    cdef Py_ssize_t width = panel_width(p), height = round_up(n, 8), padded = round_up(side, 8)
    cdef Arena arena = Arena()
    cdef double* panel = arena.take(height * width)
    cdef double* products = arena.zeros(padded * padded + 2 * height)
    cdef double* row_weights = products + padded * padded
    for i in range(height):
        for j from (p // LANES * LANES if i < n else 0) <= j < width by LANES:
            store(panel + i * width + j, zero())
    if read_rounded(table, 0, n, 0, p, no_shift_for(p, arena), panel, width):
        return None
    weigh_rows(weights, 0, n, omit, panel, width, p, row_weights)
    cdef Weights totals = no_sums().weights
    for i from 0 <= i < n by LANES:
        add_weight(&totals, load(row_weights + i))
        store(row_weights + round_up(n, LANES) + i, root(load(row_weights + i)))
    totals = pooled_weights(totals)
    cdef double present = lane(totals.count, 0), divisor = lane(divisor_of(totals), 0)
    columns = empty((3, p))
    if not (count < present and divisor > 0):
        return None
    if not centre_panel(panel, n, p, width, row_weights, totals.total, divisor * scale,
                        doubles(columns, 0)):
        return None
    cdef Lookahead ahead = new_lookahead(arena, 0, n)
    if n < p:
        for j in range(0, width, 2 * DEPTH):
            add_row_products(panel + j, width, min(2 * DEPTH, width - j), 0, n, n, products, padded)
    else:
        multiply_strips(<const vec*>panel, Layout(1, width // LANES), n, 0, p, products, padded,
                        &ahead)
    fill_in(products, padded, side)
    pairs = eigenpairs(arena, reduced(arena, products, side), count)
    if pairs is None:
        return None
    singular, axes = pairs[0], empty((count, p)) if n < p else pairs[1]
    cdef double* values = doubles(singular, count)
    cdef const double* vectors = doubles(pairs[1], count * side)
    cdef double* axis = doubles(axes, count * p)
    cdef double largest = values[0]
    # An axis is as well determined as its eigenvalue is far from the others.
    cdef bint last_is_apart = count == p > 1 and values[count - 2] > 1e-4 * largest
    if not (values[count - 1] > resolved * largest or last_is_apart):
        return None
    for k in range(count):
        if n < p:
            memset(axis, 0, p * sizeof(double))
            for i in range(n):
                add_multiple(axis, vectors[k * n + i] / sqrt(values[k]), panel + i * width, p)
        elif values[k] < 1e-3 * largest:  # the rows give a small value more digits
            values[k] = 0
            for i in range(n):
                values[k] += dot(panel + i * width, axis, p) ** 2
        values[k], axis = sqrt(values[k]), axis + p
    return <Py_ssize_t>present, lane(totals.total, 0), divisor, columns, singular, axes

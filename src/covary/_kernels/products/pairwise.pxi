# Statistics of each pair of columns, from the products of [x², x, 1] with gaps as zeros.

cdef inline double pair_sum(Products products, int a_power, Py_ssize_t a, int b_power,
                            Py_ssize_t b) noexcept nogil:
    """The sum of w * x[a]**a_power * x[b]**b_power over the rows that have both."""
    cdef Py_ssize_t i = (2 - a_power) * products.padded + a, j = (2 - b_power) * products.padded + b
    return products.total.products[min(i, j) * products.width + max(i, j) - products.first_kept]


cdef inline vec pair_sums(Products products, int a_power, Py_ssize_t a, int b_power,
                          Py_ssize_t b) noexcept nogil:
    cdef double values[LANES]
    cdef int k
    for k in range(LANES):
        values[k] = pair_sum(products, a_power, a, b_power, b + k)
    return load(values)


cdef inline mask emit_pairs(const Sums* sums, Shift shift, Py_ssize_t i, Py_ssize_t j,
                            Statistic wanted, double ddof, double* out,
                            Py_ssize_t p) noexcept nogil:
    """Write the statistic of column i with a vector of columns from j, above the diagonal and
    below. Return the lanes that need another look."""
    cdef Summary summary
    cdef vec fields[SUMMARY_FIELDS]
    cdef vec weight = sums.weights.total
    cdef Centre x = column_centre(shift, i), y = load_centre(shift, j, lanes_left(p - j))
    cdef Py_ssize_t k
    summarise(sums, x, y, True, &summary)
    evaluate(&summary, wanted, ddof, 1, fields)
    for k in range(max(i, j), j + lanes_left(p - j)):
        out[i * p + k] = out[k * p + i] = lane(fields[0], k - j)
    if wanted == CORR and j <= i:
        out[i * p + i] = round(out[i * p + i])  # exactly 1, or NaN
    return less(splat(ddof), sums.weights.count) & (
        recentre(&x, sums.x, weight, 0.99) | recentre(&y, sums.y, weight, 0.99)
        | ~is_finite(sums.x.second + sums.y.second)
        | less(sums.weights.pairs, weight * weight * 0.01)
        | less(x.scale, splat(1)) | less(y.scale, splat(1)))


def pairwise_statistic(Products products not None, Products counts, Products squared,
                       str statistic, double ddof):
    """The matrix, and the pairs in its upper triangle that need another look.

    With weights, `counts` and `squared` are the products under w > 0 and under w².
    """
    cdef Py_ssize_t i, j, k, p = products.table.columns
    cdef Statistic wanted = STATISTICS[statistic]
    matrix, doubts = empty((p, p)), {}
    cdef double* out = doubles(matrix, p * p)
    cdef Sums sums = no_sums()
    cdef vec weight
    cdef mask unsure
    for i in range(p):
        for j from i // LANES * LANES <= j < p by LANES:
            weight = pair_sums(products, 0, i, 0, j)
            sums.weights = unit_weights(weight)
            if counts is not None:
                sums.weights.count = pair_sums(counts, 0, i, 0, j)
                sums.weights.pairs = (weight * weight - pair_sums(squared, 0, i, 0, j)) * 0.5
            sums.x.first, sums.x.second = (pair_sums(products, 1, i, 0, j),
                                           pair_sums(products, 2, i, 0, j))
            sums.y.first, sums.y.second = (pair_sums(products, 0, i, 1, j),
                                           pair_sums(products, 0, i, 2, j))
            sums.xy = pair_sums(products, 1, i, 1, j)
            unsure = emit_pairs(&sums, products.shift, i, j, wanted, ddof, out, p)
            for k in range(max(i, j), j + lanes_left(p - j)):
                if has_lane(unsure, k - j):
                    doubts.setdefault(i, []).append(k)
    return matrix, doubts


def small_pairwise(Table table not None, str statistic, double ddof):
    """The matrix of a few unweighted rows, summed pair by pair. None if any needs another look."""
    cdef Py_ssize_t i, j, row, n = table.rows, p = table.columns, width = round_up(p, LANES)
    cdef Statistic wanted = STATISTICS[statistic]
    cdef Arena arena = Arena()
    cdef double* panel = arena.zeros((n + 3) * width)
    cdef Shift shift = Shift(panel + n * width, panel + (n + 1) * width, panel + (n + 2) * width)
    fill_with(1, shift.scale, p)
    cdef Py_ssize_t pilot = min(n, 64)
    read(table, (n - pilot) // 2, pilot, 0, p, shift, panel, width)
    for j from 0 <= j < p by LANES:
        store(shift.origin + j, pilot_origin(panel + j, NULL, NULL, pilot, width))
    read(table, 0, n, 0, p, shift, panel, width)
    matrix = empty((p, p))
    cdef double* out = doubles(matrix, p * p)
    cdef Sums sums
    cdef vec x, y
    for i in range(p):
        for j from i // LANES * LANES <= j < p by LANES:
            sums = no_sums()
            for row in range(n):
                x, y = splat(panel[row * width + i]), load(panel + row * width + j)
                add_point(&sums, x, y, zero(), is_number(x) & is_number(y), True, False)
            sums.weights = unit_weights(sums.weights.count)
            if any_of_first(emit_pairs(&sums, shift, i, j, wanted, ddof, out, p), p - j):
                return None
    return matrix

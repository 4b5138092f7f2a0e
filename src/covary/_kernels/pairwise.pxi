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


def pairwise_statistic(Products products not None, Products counts, Products squared,
                       str statistic, double ddof):
    """The matrix, and which entries of its upper triangle need another look.

    With weights, `counts` and `squared` are the products under w > 0 and under w².
    """
    cdef Py_ssize_t i, j, k, p = products.table.columns
    cdef Shift shift = products.shift
    cdef Statistic wanted = STATISTICS[statistic]
    matrix, doubts = empty((p, p)), zeros((p, p), "?")
    cdef double* out = doubles(matrix, p * p)
    cdef unsigned char[:, ::1] redo = doubts.view("B")
    cdef Sums sums = no_sums()
    cdef Summary summary
    cdef Centre x, y
    cdef vec fields[SUMMARY_FIELDS]
    cdef vec weight, doubt
    cdef mask lost
    with nogil:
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
                x, y = column_centre(shift, i), load_centre(shift, j, lanes_left(p - j))
                summarise(&sums, x, y, True, &summary)
                evaluate(&summary, wanted, ddof, 1, fields)
                lost = (recentre(&x, sums.x, weight, 0.99) | recentre(&y, sums.y, weight, 0.99)
                        | ~is_finite(sums.x.second + sums.y.second)
                        | less(sums.weights.pairs, weight * weight * 0.01)
                        | less(x.scale, splat(1)) | less(y.scale, splat(1)))
                doubt = keep(lost & less(splat(ddof), sums.weights.count), splat(1))
                for k in range(max(i, j), j + lanes_left(p - j)):
                    out[i * p + k] = out[k * p + i] = lane(fields[0], k - j)
                    redo[i, k] = lane(doubt, k - j) != 0
    return matrix, doubts

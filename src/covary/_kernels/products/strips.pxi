# A block of rows as strips of one vector's width, and the products of those strips.

cdef struct Layout:
    # The vectors from one strip of a panel to the next, and from one row to the next.
    Py_ssize_t strip, row


cdef inline vec pack_strip(const double* stage, Py_ssize_t width, Py_ssize_t rows,
                           const double* roots, real* strip, Py_ssize_t step, const double* last,
                           Powers* sums) noexcept nogil:
    """Copy one vector's width of the rows, each times the root of its weight, and sum them.
    Without a `strip`, only sum them. Return their products with any `last` column of the panel."""
    cdef vec x
    cdef vec first[4]
    cdef vec products[4]
    cdef words bits[4]
    cdef Py_ssize_t i
    cdef int k
    for k in range(4):
        first[k], products[k], bits[k] = zero(), zero(), splat_word(0)
    for i from 0 <= i < rows by 4:
        for k in range(4):
            if i + k == rows:
                break
            x = load(stage + (i + k) * width)
            x = keep(positive(splat(roots[i + k])), x) if roots else x
            bits[k] |= to_bits(x)
            x = x * roots[i + k] if roots else x
            first[k] = muladd(x, splat(roots[i + k]), first[k]) if roots else first[k] + x
            if real is float:
                store_floats(strip + (i + k) * step, x)
            elif strip:
                store(strip + (i + k) * step, x)
            if last:
                products[k] = muladd(x, splat(last[(i + k) * step]), products[k])
    add_powers(sums, Powers((first[0] + first[1]) + (first[2] + first[3]), zero(),
                            from_bits(bits[0] | bits[1] | bits[2] | bits[3])))
    return (products[0] + products[1]) + (products[2] + products[3])


cdef void multiply_strips(const vector* panel, Layout at, Py_ssize_t rows,
                          Py_ssize_t first, Py_ssize_t stop, double* products, Py_ssize_t width,
                          Lookahead* ahead) noexcept nogil:
    """Add panel.T @ panel[:, first:stop] to `products`, on and above the diagonal."""
    cdef Py_ssize_t values = LANES if vector is vec else FLOAT_LANES
    cdef Py_ssize_t i, skipped, vectors, j = first // values
    while j * values < stop:
        vectors = tile_vectors(round_up(stop, values) // values - j)
        for i from 0 <= i < min((j + vectors) * values, stop) by LANES:
            skipped = max(i // values - j, 0)
            tile_of(<const char*>(panel + i // values * at.strip) + i % values * sizeof(float),
                    panel + (j + skipped) * at.strip,
                    products + i * width + (j + skipped) * values - first,
                    Product(rows, 1, at.row * values, at.row, at.strip, width, True),
                    vectors - skipped, ahead)
        j += vectors

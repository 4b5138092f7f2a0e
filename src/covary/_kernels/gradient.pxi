# The squared error of a linear fit, and its gradient.

cdef void sum_errors(Table table, Table weights, Shift shift, const double* coef, double constant,
                     bint with_gradient, Py_ssize_t row, Py_ssize_t stop, double* gradient,
                     double* errors) noexcept nogil:
    """With r = centred [x y] @ coef + constant, add Σ w r x to `gradient`, and Σ w r² and Σ w r
    to `errors`."""
    cdef double residuals[MATVEC_ROWS]
    cdef double row_weights[MATVEC_ROWS]
    cdef Matvec forth = Matvec(shift, <double*>coef, &residuals[0], 1, 0, 0, False)
    cdef Matvec back = Matvec(shift, gradient, &residuals[0], 1, 0, 0, True)
    cdef Py_ssize_t i, rows, height = matvec_height(table, with_gradient)
    cdef vec r, weight, first, second
    while row < stop:
        rows, first, second = min(height, stop - row), zero(), zero()
        if weights is not None:
            weigh_rows(weights, row, rows, False, NULL, 0, 0, row_weights)
        for i from 0 <= i < rows by LANES:
            store(residuals + i, zero())
        add_matvec(table, row, rows, table.columns, &forth)
        for i from 0 <= i < rows by LANES:
            weight = load(row_weights + i) if weights is not None else keep(
                less(lane_numbers(), splat(rows - i)), splat(1))
            r = keep(positive(weight), load(residuals + i) + constant)
            first, second = muladd(weight, r, first), muladd(weight * r, r, second)
            store(residuals + i, weight * r)
        errors[0] += total(second)
        errors[1] += total(first)
        if with_gradient:
            add_matvec(table, row, rows, table.columns - 1, &back)
        row += rows

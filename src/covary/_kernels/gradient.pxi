# The squared error of a linear fit, and its gradient.

cdef void sum_errors(Table table, Table weights, Shift shift, const double* coef, double constant,
                     bint with_gradient, Py_ssize_t row, Py_ssize_t stop, double* gradient,
                     double* errors) noexcept nogil:
    """With r = centred [x y] @ coef + constant, add Σ w r x to `gradient`, and to `errors`
    Σ w r², Σ w r and the squares of y's term."""
    cdef double residuals[MATVEC_ROWS]
    cdef double row_weights[MATVEC_ROWS]
    cdef Matvec forth = Matvec(shift, <double*>coef, &residuals[0], 1, 0, 0, False)
    cdef Matvec back = Matvec(shift, gradient, &residuals[0], 1, 0, 0, True)
    cdef Py_ssize_t i, rows, p = table.columns - 1, height = matvec_height(table, with_gradient)
    cdef vec r, weight, first, second, squares = zero()
    while row < stop:
        rows, first, second = min(height, stop - row), zero(), zero()
        if weights is not None:
            weigh_rows(weights, row, rows, False, NULL, 0, 0, row_weights)
        read_column(table, row, rows, p, column_centre(shift, p), residuals)
        for i from 0 <= i < rows by LANES:
            r = load_first(residuals + i, lanes_left(rows - i)) * coef[p]
            squares = muladd(r, r, squares)
            store(residuals + i, r)
        add_matvec(table, row, rows, p, &forth)
        for i from 0 <= i < rows by LANES:
            weight = load(row_weights + i) if weights is not None else keep(
                less(lane_numbers(), splat(rows - i)), splat(1))
            r = keep(positive(weight), load(residuals + i) + constant)
            first, second = muladd(weight, r, first), muladd(weight * r, r, second)
            store(residuals + i, weight * r)
        errors[0] += total(second)
        errors[1] += total(first)
        if with_gradient:
            add_matvec(table, row, rows, p, &back)
        row += rows
    errors[2] += total(squares)

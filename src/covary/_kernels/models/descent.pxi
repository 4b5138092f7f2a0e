# Gradient descent on squared error. The rows are the data's or, far fewer, its factor's.

def descend(Slope slope not None, double weight, state, double momentum, Py_ssize_t steps, history):
    """Take up to `steps` steps. Return how many, whether the last was below tolerance, and the mse.

    Each row of `state` has an entry per coefficient and a last one for the intercept. They are
    the point, where the last plain step ended, the rates, the tolerances, and the means of X and
    y. Each row of `history`, if given, gets a point and its mse, from the start on.
    """
    cdef Py_ssize_t j, taken = 0, p = slope.p, width = slope.width
    cdef double* given = doubles(state, 5 * (p + 1))
    cdef double* record = NULL if history is None else doubles(history, (steps + 1) * (p + 2))
    cdef Arena arena = Arena()
    cdef double* point = arena.zeros(6 * width)  # the same in whole vectors
    cdef double* landed = point + width
    cdef double* rates = landed + width
    cdef double* tolerances = rates + width
    cdef double* means = tolerances + width
    cdef double* of_x = means + width  # 1 for a coefficient
    for j in range(5):
        memcpy(point + j * width, given + j * (p + 1), (p + 1) * sizeof(double))
    fill_with(1, of_x, p)
    cdef double bias, mse, y_mean = means[p]
    means[p] = 1
    cdef const double* sums
    cdef vec at, step, tolerance, per_weight = splat(1 / weight)
    cdef mask moving = is_number(zero())
    with nogil:
        while True:
            at = zero()
            for j from 0 <= j < width by LANES:
                at = muladd(load(means + j), load(point + j), at)
                store(slope.coef + j, choose(positive(load(of_x + j)), load(point + j), splat(-1)))
            # The error is that of the centred rows, plus the line's miss at the mean, squared.
            bias, sums = total(at) - y_mean, slope.measure()
            mse = sums[width] / weight + bias * bias
            if record != NULL:
                memcpy(record, point, (p + 1) * sizeof(double))
                record[p + 1] = mse
                record += p + 2
            if not any_lane(moving) or taken == steps:
                break
            moving = positive(zero())
            for j from 0 <= j < width by LANES:
                at, tolerance = load(point + j), load(tolerances + j)
                step = 2 * load(rates + j) * muladd(
                    keep(positive(load(of_x + j)), load(sums + j)), per_weight,
                    load(means + j) * bias)
                # A step lost in the parameter's rounding is below any tolerance but 0.
                tolerance += keep(positive(tolerance), 5e-16 * magnitude(at))
                moving |= positive(load(rates + j)) & ~less(magnitude(step), tolerance)
                at -= step
                store(point + j, muladd(splat(momentum), at - load(landed + j), at))
                store(landed + j, at)
            taken += 1
    for j in range(2):
        memcpy(given + j * (p + 1), point + j * width, (p + 1) * sizeof(double))
    return taken, not any_lane(moving), mse


def descend_by_rows(products, residuals, double rate, Py_ssize_t steps, double least):
    """Plain steps for wide rows A, from `products` = A @ A.T, at n² each. They move the point by
    A.T @ shares. Return how many were taken before one was shorter than `least`, and the shares.
    `residuals` is kept up to date."""
    cdef Py_ssize_t i, taken = 0, n = len(residuals)
    cdef const double* row = doubles(products, n * n)
    cdef double* residual = doubles(residuals, n)
    shares, changes = zeros(n), empty(n)
    cdef double* share = doubles(shares, n)
    cdef double* change = doubles(changes, n)
    with nogil:
        while taken < steps:
            for i in range(n):
                change[i] = dot(row + i * n, residual, n)
            if not rate * sqrt(dot(change, residual, n)) > least:
                break
            add_multiple(share, -rate, residual, n)
            add_multiple(residual, -rate, change, n)
            taken += 1
    return taken, shares

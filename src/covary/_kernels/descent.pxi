# Gradient descent on squared error. The rows are the data's or, far fewer, its factor's.

def descend(Gradient gradient not None, double weight, state, double momentum, Py_ssize_t steps,
            history):
    """Take up to `steps` steps. Return how many, whether the last was below tolerance, and the mse.

    Each row of `state` has an entry per coefficient and a last one for the intercept. They are
    the point, where the last plain step ended, the rates, the tolerances, and the means of X and
    y. Each row of `history`, if given, gets a point and its mse, from the start on.
    """
    cdef Py_ssize_t j, taken = 0, p = gradient.p
    cdef double* point = doubles(state, 5 * (p + 1))
    cdef double* landed = point + (p + 1)
    cdef const double* rates = landed + (p + 1)
    cdef const double* tolerances = rates + (p + 1)
    cdef const double* means = tolerances + (p + 1)
    cdef double* record = NULL if history is None else doubles(history, (steps + 1) * (p + 2))
    cdef double bias, mse, step, target
    cdef bint settled = False
    with nogil:
        while True:
            # The error is that of the centred rows, plus the line's miss at the mean, squared.
            gradient.compute(point, 0, 0, gradient.table.rows)
            bias = point[p] - means[p]
            for j in range(p):
                bias += means[j] * point[j]
            mse = gradient.second / weight + bias * bias
            if record != NULL:
                memcpy(record, point, (p + 1) * sizeof(double))
                record[p + 1] = mse
                record += p + 2
            if settled or taken == steps:
                break
            settled = True
            for j in range(p + 1):
                step = 2 * rates[j] * (
                    gradient.sums[j] / weight + means[j] * bias if j < p else bias)
                # A step lost in the parameter's rounding is below any tolerance but 0.
                settled &= abs(step) < tolerances[j] + 5e-16 * abs(point[j]) * (tolerances[j] > 0)
                target = point[j] - step
                point[j] = target + momentum * (target - landed[j])
                landed[j] = target
            taken += 1
    return taken, settled, mse

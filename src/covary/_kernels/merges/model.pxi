# A regression on several columns in each lane, for groups and windows.
#
# The co-moments of [X y] are held as U' D U with U unit upper triangular, which is what a pair's
# (Sxx, slope, residual) is for two columns. Rows and other models enter by Gentleman's
# square-root-free rotations, so the condition number is never squared.
#
# A model is `model_size` vectors: count, weight, the means' origins and offsets, and the rows of
# U with D in place of its diagonal.

cdef struct ModelSpec:
    Py_ssize_t q  # columns, y included
    bint intercept
    double alpha, max_inflation
    const double* scale  # what each column has been multiplied by
    const double* rounding
    vec* work  # room for `model_work` vectors


cdef inline Py_ssize_t model_size(Py_ssize_t q) noexcept nogil:
    return 2 + 2 * q + q * (q + 1) // 2


cdef inline Py_ssize_t model_work(Py_ssize_t q) noexcept nogil:
    return 4 * q * q + 2 * q


cdef inline Py_ssize_t model_fields(Py_ssize_t q) noexcept nogil:
    """n, rank, parameters, intercept, its error, residual_std, 1 - R², coef, and their errors."""
    return 7 + 2 * (q - 1)


cdef inline vec* triangle_row(const vec* triangle, Py_ssize_t q, Py_ssize_t i) noexcept nogil:
    """Row i of a packed triangle, to be indexed by column."""
    return <vec*>triangle + i * (2 * q - i - 1) // 2


cdef inline void absorb(vec* triangle, Py_ssize_t q, vec* row, vec weight,
                        Py_ssize_t first) noexcept nogil:
    """Add weight * row' row, where the row starts at column `first`. The row is used up."""
    cdef vec lead, weighted, pivot, inverse, cosine, sine, value
    cdef vec* u
    cdef Py_ssize_t i, j
    for i in range(first, q):
        u, lead = triangle_row(triangle, q, i), row[i]
        weighted = weight * lead
        pivot = muladd(weighted, lead, u[i])
        if i + 1 < q:
            inverse = keep(~less(pivot, splat(1e-300)), 1 / pivot)
            cosine, sine = choose(positive(inverse), u[i] * inverse, splat(1)), weighted * inverse
            weight *= cosine
            for j in range(i + 1, q):
                value = row[j]
                row[j] = muladd(-lead, u[j], value)
                u[j] = muladd(cosine, u[j], sine * value)
        u[i] = pivot


cdef void merge_models(const ModelSpec* spec, const vec* a, const vec* b, vec* out,
                       bint b_is_row) noexcept nogil:
    """The model of a's rows and b's. `out` may be a. A row has no triangle to read."""
    cdef Py_ssize_t i, j, q = spec.q
    cdef Shares shares = shares_of(a[1], b[1])
    cdef vec* row = spec.work
    cdef vec* triangle = out + 2 + 2 * q
    cdef const vec* u
    cdef Centre mean
    if out != a:
        memcpy(triangle, a + 2 + 2 * q, (model_size(q) - 2 - 2 * q) * sizeof(vec))
    for j in range(q):
        row[j] = merge_means(Centre(splat(1), a[2 + j], a[2 + q + j]),
                             Centre(splat(1), b[2 + j], b[2 + q + j]), shares, &mean)
        out[2 + j], out[2 + q + j] = mean.origin, mean.offset
    out[0], out[1] = a[0] + b[0], a[1] + b[1]
    absorb(triangle, q, row, shares.between, 0)
    for i in range(0 if b_is_row else q):
        u = triangle_row(b + 2 + 2 * q, q, i)
        row[i] = splat(1)
        for j in range(i + 1, q):
            row[j] = u[j]
        absorb(triangle, q, row, u[i], i)


cdef void fade_model(const ModelSpec* spec, vec* model, vec factor) noexcept nogil:
    cdef mask left = still_counts(model[1] * factor)
    cdef Py_ssize_t i
    model[1] *= factor
    for i in range(spec.q):
        triangle_row(model + 2 + 2 * spec.q, spec.q, i)[i] *= factor
    for i in range(1, model_size(spec.q)):
        model[i] = keep(left, model[i])


cdef inline void back_substitute(const vec* triangle, Py_ssize_t q, Py_ssize_t last,
                                 vec* x) noexcept nogil:
    """Solve U[:last, :last] x = -U[:last, last]: column `last` of U's inverse."""
    cdef const vec* u
    cdef Py_ssize_t i, j
    x[last] = splat(1)
    for i in range(last - 1, -1, -1):
        u = triangle_row(triangle, q, i)
        x[i] = -u[last]
        for j in range(i + 1, last):
            x[i] = muladd(-u[j], x[j], x[i])


cdef inline vec row_times(const vec* triangle, Py_ssize_t q, Py_ssize_t i, const vec* x,
                          Py_ssize_t stop) noexcept nogil:
    """Row i of U times x[:stop]."""
    cdef const vec* u = triangle_row(triangle, q, i)
    cdef vec product = x[i]
    cdef Py_ssize_t j
    for j in range(i + 1, stop):
        product = muladd(u[j], x[j], product)
    return product


cdef inline vec column_squares(const vec* triangle, Py_ssize_t q, Py_ssize_t j) noexcept nogil:
    cdef vec squares = triangle_row(triangle, q, j)[j]
    cdef const vec* u
    cdef Py_ssize_t i
    for i in range(j):
        u = triangle_row(triangle, q, i)
        squares = muladd(u[i] * u[j], u[j], squares)
    return squares


cdef vec ridge_errors(const vec* data, Py_ssize_t q, vec* roots, vec* shares,
                      vec* work) noexcept nogil:
    """Turn roots and shares of the penalised inverse B into those of the sandwich B U' D U B.
    Return the effective number of parameters, the trace of B U' D U."""
    cdef Py_ssize_t i, j, k, p = q - 1
    cdef vec parameters = zero()
    for i in range(p):
        for j in range(p):
            work[i * q + j] = zero()
            for k in range(max(i, j), p):
                work[i * q + j] += roots[k * q + i] * shares[k] * roots[k * q + j]
    for i in range(p):
        shares[i] = triangle_row(data, q, i)[i]
        for j in range(p):
            roots[i * q + j] = row_times(data, q, i, work + j * q, p)
        parameters += shares[i] * row_times(data, q, i, roots + i * q, p)
    return parameters


cdef vec rank_above(const vec* data, Py_ssize_t q, const vec* floors, vec* triangle,
                    vec* row) noexcept nogil:
    """How many directions have more squares than the columns' floors. Under a penalty that small,
    each of the others takes one from the effective number of parameters."""
    cdef Py_ssize_t i, j, p = q - 1
    cdef vec rank = splat(p)
    memcpy(triangle, data, q * (q + 1) // 2 * sizeof(vec))
    for i in range(p):
        memset(row, 0, q * sizeof(vec))
        row[i] = splat(1)
        absorb(triangle, q, row, floors[i], i)
    for j in range(p):
        back_substitute(triangle, q, j, row)
        for i in range(j + 1):
            rank -= floors[i] * row[i] * row[i] / triangle_row(triangle, q, j)[j]
    return (rank + 6755399441055744.0) - 6755399441055744.0  # the nearest whole number


cdef void evaluate_model(const ModelSpec* spec, const vec* model, double min_count,
                         vec* fields) noexcept nogil:
    """Write `model_fields`. A fit that is undefined has rank 0, and one in doubt has rank -1;
    the other fields of both are NaN."""
    cdef Py_ssize_t i, j, q = spec.q, p = q - 1, packed = q * (q + 1) // 2
    cdef const vec* mean = model + 2
    cdef vec* row = spec.work
    cdef vec* shares = row + q
    cdef vec* roots = shares + q  # the estimates' covariance is the sum of share * root' root
    cdef vec* data = roots + q * q
    cdef vec* solved = data + packed if spec.alpha else data
    cdef vec* coef = roots + p * q
    cdef vec* floors = fields + 7  # the squares in each column that may be only rounding
    cdef vec* squares = floors + p
    cdef vec rank = zero(), inflation = zero(), noise = zero(), residual = zero()
    cdef vec value, variance, level, y_total = zero()
    cdef mask in_range = is_number(zero())
    cdef double y_unit = 1 / spec.scale[p]
    memcpy(data, model + 2 + 2 * q, packed * sizeof(vec))
    if not spec.intercept:
        memcpy(row, mean, q * sizeof(vec))
        absorb(data, q, row, model[1], 0)
    if spec.alpha:
        memcpy(solved, data, packed * sizeof(vec))
        for i in range(p):
            memset(row, 0, q * sizeof(vec))
            row[i] = splat(spec.scale[i] * sqrt(spec.alpha))  # as a weight, it might underflow
            absorb(solved, q, row, splat(1), i)
    for j in range(q):
        back_substitute(solved, q, j, roots + j * q)
        for i in range(j + 1, q):
            roots[j * q + i] = zero()
        shares[j] = ratio_or_zero(splat(1), triangle_row(solved, q, j)[j])
        y_total = column_squares(data, q, j)
        in_range &= less(y_total, splat(1e280)) & (
            less(splat(1e-280), y_total) | (equal(y_total, zero()) & (
                equal(mean[j], zero()) | less(splat(1e-70), magnitude(mean[j])))))
        if j < p:
            squares[j] = y_total
    for j in range(p):
        variance = zero()
        for i in range(j, p):
            variance = muladd(shares[i] * roots[i * q + j], roots[i * q + j], variance)
        inflation = muladd(squares[j], variance, inflation)
        value = squares[j] + model[1] * mean[j] * mean[j] * <double>spec.intercept
        value *= splat(spec.rounding[j] * spec.rounding[j])
        noise += keep(positive(squares[j]), value * variance)
        if spec.alpha:
            floors[j] = choose(positive(squares[j]), (squares[j] * 1e-26 + value) * <double>p,
                               splat(1))
        rank += keep(positive(squares[j]), splat(1))
        in_range &= less(splat(1e-280), shares[j] * squares[j]) | equal(squares[j], zero())
    for i in range(0 if spec.alpha else p, q):
        value = row_times(data, q, i, coef, q)
        residual = muladd(triangle_row(data, q, i)[i] * value, value, residual)
    fields[0], fields[1], fields[2] = model[0], rank, rank
    if spec.alpha:
        fields[1] = rank_above(data, q, floors, solved + packed, row)
        value = ridge_errors(data, q, roots, shares, solved + packed)
        fields[2] = or_nan(~less(model[0], splat(p)), value)  # none with more columns than rows
    value = model[0] - fields[2] - <double>spec.intercept
    fields[5] = root(residual / or_nan(positive(value), value)) * y_unit
    fields[6] = residual / y_total
    level, variance = mean[p], 1 / model[1]
    for i in range(p):
        level = muladd(coef[i], mean[i], level)
        value = zero()
        for j in range(p):
            value = muladd(roots[i * q + j], mean[j], value)
        variance = muladd(shares[i] * value, value, variance)
    fields[3] = level * y_unit if spec.intercept else zero()
    fields[4] = fields[5] * root(variance) if spec.intercept else splat(NAN)
    for j in range(p):
        variance = zero()
        for i in range(p):
            variance = muladd(shares[i] * roots[i * q + j], roots[i * q + j], variance)
        if not spec.alpha:  # a constant column's coefficient, and its share of the intercept
            variance = or_nan(positive(squares[j]), variance)
            fields[4] = or_nan(positive(squares[j]) | equal(mean[j], zero()), fields[4])
        fields[7 + j] = in_units(0 - coef[j], splat(spec.scale[j]), splat(y_unit))
        squares[j] = fields[5] * root(variance) * spec.scale[j]
    cdef double needed = max(min_count, 1 if spec.alpha else p + spec.intercept)
    cdef mask trusted = in_range & less(inflation, splat(spec.max_inflation)) & less(
        noise, splat(1.0 / p))
    cdef mask enough = ~less(model[0], splat(needed)) & positive(model[1])
    for j in range(q):
        enough &= is_finite(mean[j])
    for i in range(2, model_fields(q)):
        fields[i] = or_nan(enough & trusted, fields[i])
    fields[1] = keep(enough, choose(trusted, fields[1], splat(-1)))

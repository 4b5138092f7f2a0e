# Dependent columns: a basis for them, their equations, and the shortest fit that those allow.
#
# `order` lists the basic columns and then the free ones. `solved` regresses those and the targets
# on the basic ones, whose triangle has this `inverse`, all in unit norms.

cdef double NULL_BELOW = 1e-13  # a singular value below this fraction of the largest is zero
cdef double TAME_BELOW = 30  # multiples of unit-norm columns up to this may cancel at no real loss


cdef void reflect_onto_axis(double** columns, Py_ssize_t count, Py_ssize_t row, Py_ssize_t rows,
                            double size) noexcept nogil:
    """Clear the first column below `row`, from where it has this norm. The others follow."""
    cdef double* normal = columns[0] + row
    cdef Py_ssize_t j, height = rows - row
    while normal[height - 1] == 0:  # the columns may be a triangle already
        height -= 1
    if height == 1:
        return
    size = copysign(size, normal[0])
    normal[0] += size
    cdef double gain = -1 / (size * normal[0])
    for j in range(1, count):
        add_multiple(columns[j] + row, gain * dot(normal, columns[j] + row, height), normal, height)
    fill_with(0, normal, height)
    normal[0] = -size


def ranked_triangle(system, Py_ssize_t p, double limit, bint pivoting):
    """QR of unit-norm columns and then targets. Each step takes the next of the first p that has
    more than `limit` left or, with `pivoting`, the one that has most. Return their order, how
    many were taken, and the columns so reflected."""
    cdef Matrix given = matrix_in(system)
    cdef Py_ssize_t i, j, taken, rank = 0, rows = given.rows, q = given.columns
    positions, result = empty(p, INDEX), empty((q, rows))
    cdef Py_ssize_t* order = indices(positions, p)
    cdef Arena arena = Arena()
    cdef double** columns = <double**>arena.array(q, sizeof(double*))
    cdef double left, most
    for j in range(q):
        columns[j] = arena.take(rows + LANES)
        for i in range(rows):
            columns[j][i] = entry(given, i, j)[0]
    for j in range(p):
        order[j] = j
    while rank < rows:
        taken, most = -1, limit * limit
        for j in range(rank, p):
            left = dot(columns[j] + rank, columns[j] + rank, rows - rank)
            if left > most:
                taken, most = j, left
                if not pivoting:
                    break
        if taken < 0:
            break
        columns[rank], columns[taken] = columns[taken], columns[rank]
        order[rank], order[taken] = order[taken], order[rank]
        reflect_onto_axis(columns + rank, q - rank, rank, rows, sqrt(most))
        rank += 1
    for j in range(q):
        memcpy(doubles(result, q * rows) + j * rows, columns[j], rows * sizeof(double))
    return positions, rank, result.T


def is_clear(positions, inverse, solved, left, noise, double limit):
    """Whether no singular value lies near the line, and no large multiples cancel. `left` is what
    the basic columns leave of the free ones."""
    cdef Matrix found = matrix_in(solved), rest = matrix_in(left)
    cdef Py_ssize_t i, j, rank = found.rows, free = rest.columns
    cdef const Py_ssize_t* order = indices(positions, rank + free)
    cdef const double* rounding = doubles(noise, rank + free)
    cdef double blur, multiples = 0, misses = 0
    for j in range(free):
        blur = rounding[order[rank + j]]
        for i in range(rank):
            blur += rounding[order[i]] * abs(entry(found, i, j)[0])
            multiples += entry(found, i, j)[0] * entry(found, i, j)[0]
        blur = norm_of(entry(rest, 0, j), rest.rows, rest.down) / max(blur, NULL_BELOW)
        misses += blur * blur
    return (length(inverse) * limit < 1 and sqrt(multiples / (free + 1)) < TAME_BELOW
            and sqrt(misses) < 0.9)


def of_like_size(sizes):
    """Whether no column's rounding is large enough to matter beside a smaller column: the square
    of their ratio, times rounding, is below 1e-9."""
    cdef Py_ssize_t j, p = len(sizes)
    cdef const double* size = doubles(sizes, p)
    cdef double least = largest_of(size, p) / 1e3
    for j in range(p):
        if 0 < size[j] < least:
            return False
    return True


def dependencies(positions, inverse, solved, sizes, noise):
    """Clear the rounding from the equations of free columns, and restore the caller's units.
    Return the equations, their relative rounding, and the p rows of [inverse, coefficients]."""
    cdef Matrix weak = matrix_in(inverse), found = matrix_in(solved)
    cdef Py_ssize_t i, j, p = len(positions), rank = weak.rows, free = p - rank
    cdef const Py_ssize_t* column = indices(positions, p)
    cdef const double* size = doubles(sizes, p)
    cdef const double* rounding = doubles(noise, p)
    equations, blurs = empty((rank, free)), empty(free)
    spread = zeros((found.columns - free + rank, p)).T
    cdef Matrix recipe = matrix_in(equations), out = matrix_in(spread)
    cdef double* blur = doubles(blurs, free)
    cdef Arena arena = Arena()
    cdef double* weakness = arena.zeros(rank)
    cdef double share
    for j in range(out.columns):
        for i in range(j + 1 if j < rank else rank):
            share = entry(weak, i, j)[0] if j < rank else entry(found, i, j - rank + free)[0]
            entry(out, column[i], j)[0] = share / size[column[i]]
            weakness[i] += share * share if j < rank else 0
    for j in range(free):
        blur[j] = NULL_BELOW / 4 + rounding[column[rank + j]]
        for i in range(rank):
            blur[j] += rounding[column[i]] * abs(entry(found, i, j)[0])
        for i in range(rank):
            # Rounding reaches a basic column's entry in proportion to how weakly it is determined.
            share = entry(found, i, j)[0]
            if abs(share) <= min(sqrt(weakness[i]) * blur[j], 1e-3 / sqrt(rank)):
                share = 0
            entry(recipe, i, j)[0] = share * size[column[rank + j]] / size[column[i]]
    return equations, blurs, spread


cdef inline vec combination(const double* factors, Py_ssize_t step, const vec* vectors,
                            Py_ssize_t count) noexcept nogil:
    cdef vec a = zero(), b = zero(), c = zero(), d = zero()  # four chains hide their latency
    cdef Py_ssize_t i
    for i in range(count % 4):
        a = muladd(splat(factors[i * step]), vectors[i], a)
    for i in range(count % 4, count, 4):
        a = muladd(splat(factors[i * step]), vectors[i], a)
        b = muladd(splat(factors[(i + 1) * step]), vectors[i + 1], b)
        c = muladd(splat(factors[(i + 2) * step]), vectors[i + 2], c)
        d = muladd(splat(factors[(i + 3) * step]), vectors[i + 3], d)
    return (a + b) + (c + d)


cdef void root_of_equations(const double* recipe, Py_ssize_t s, Py_ssize_t free,
                            double* out) noexcept nogil:
    """The Cholesky factor of I + recipe @ recipe.T, on both sides of the diagonal."""
    cdef Py_ssize_t i, j
    cdef double left
    for j in range(s):
        for i in range(j, s):
            left = dot(recipe + i * free, recipe + j * free, free)
            left -= dot(out + i * s, out + j * s, j)
            out[i * s + j] = out[j * s + i] = sqrt(1 + left) if i == j else left / out[j * s + j]


cdef void add_shortest(const double* recipe, const double* factor, Py_ssize_t s, Py_ssize_t free,
                       const vec* wanted, vec* x, vec* step) noexcept nogil:
    """Make [I recipe] @ x what is wanted, by adding a combination of those rows. Twins then get
    their exact shares, however small."""
    cdef Py_ssize_t i
    for i in range(s):
        step[i] = (wanted[i] - x[i] - combination(recipe + i * free, 1, x + s, free)
                   - combination(factor + i * s, 1, step, i)) / splat(factor[i * s + i])
    for i in range(s - 1, -1, -1):
        step[i] = (step[i] - combination(factor + i * s + i + 1, 1, step + i + 1, s - i - 1)
                   ) / splat(factor[i * s + i])
        x[i] += step[i]
    for i in range(free):
        x[s + i] += combination(recipe + i, free, step, s)


def share_coefficients(positions, equations, coefficients):
    """Share each basic column's coefficients, in place, with the columns that depend on it, so
    that their norm is least. Do nothing, and return False, unless that is well conditioned."""
    cdef Matrix given = matrix_in(equations), out = matrix_in(coefficients)
    cdef Py_ssize_t i, j, k, s = 0, rank = given.rows, free = given.columns
    cdef const Py_ssize_t* order = indices(positions, rank + free)
    cdef Arena arena = Arena()
    cdef Py_ssize_t* rows = <Py_ssize_t*>arena.array(rank + free, sizeof(Py_ssize_t))
    cdef double* recipe = arena.take(rank * free + 1)  # of the s columns that are shared
    for i in range(rank):
        if largest_of(entry(given, i, 0), free):
            memcpy(recipe + s * free, entry(given, i, 0), free * sizeof(double))
            rows[s], s = order[i], s + 1
    memcpy(rows + s, order + rank, free * sizeof(Py_ssize_t))
    cdef Py_ssize_t used = 0
    for j in range(free):
        used += norm_of(recipe + j, s, free) != 0
    if s and not norm_of(recipe, s * free, 1) < TAME_BELOW * sqrt(s + used):
        return False
    cdef double* factor = arena.take(s * s + 1)
    cdef vec* wanted = <vec*>arena.zeros((3 * s + free + 1) * LANES)
    cdef vec* x = wanted + 2 * s
    with nogil:
        root_of_equations(recipe, s, free, factor)
        for j from 0 <= j < out.columns * (s > 0) by LANES:
            memset(x, 0, (s + free) * sizeof(vec))
            for k in range(lanes_left(out.columns - j)):
                for i in range(s):
                    (<double*>&wanted[i])[k] = entry(out, rows[i], j + k)[0]
            # A second round gives a large column's tiny entry its own digits.
            add_shortest(recipe, factor, s, free, wanted, x, wanted + s)
            add_shortest(recipe, factor, s, free, wanted, x, wanted + s)
            for k in range(lanes_left(out.columns - j)):
                for i in range(s + free):
                    entry(out, rows[i], j + k)[0] = lane(x[i], k)
    return True

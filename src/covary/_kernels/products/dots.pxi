# The products of a few columns, as dot products along the rows. Unlike a tile, these waste no lanes
# and compute one triangle only.

cdef enum:
    DOT_ROWS = 256
    DOT_STEP = DOT_ROWS + 8  # from one column to the next
    SQUARE = 3 + (LANES == 8)  # columns a side, whose sums and values fill the registers


cdef inline bint dots_are_faster(Py_ssize_t columns) noexcept nogil:
    """Eight columns fill their tiles, but a ninth adds tiles that are mostly padding."""
    return columns <= LANES + 3 or columns == 9


cdef inline void add_dots_of(const double* left, const double* right, Py_ssize_t rows, int width,
                             bint diagonal, vec* out, Py_ssize_t step,
                             Lookahead* ahead) noexcept nogil:
    """Add the lanes of SQUARE columns times each of `width` others to rows `step` apart."""
    cdef vec sums[SQUARE][SQUARE]
    cdef vec a[SQUARE]
    cdef vec b
    cdef Py_ssize_t row
    cdef int i, j, each = 1 + width // 2
    cdef const char** lines = take_lines(ahead, each * divide_up(rows, LANES))
    for i in range(SQUARE):
        for j in range(width):
            sums[i][j] = zero()
    for row from 0 <= row < rows by LANES:
        for i in range(each):
            prefetch(lines[i])
        lines += each
        for i in range(SQUARE):
            a[i] = load(left + i * DOT_STEP + row)
        for j in range(width):
            b = a[j] if diagonal else load(right + j * DOT_STEP + row)
            for i in range(j + 1 if diagonal else SQUARE):
                sums[i][j] = muladd(a[i], b, sums[i][j])
    for j in range(width):
        for i in range(j + 1 if diagonal else SQUARE):
            out[i * step + j] += sums[i][j]


cdef void add_all_dots(const double* columns, Py_ssize_t rows, Py_ssize_t count, vec* out,
                       Lookahead* ahead) noexcept nogil:
    """Add the products of each column with those up to it, to rows of `count`. The columns and
    those rows are padded to a multiple of SQUARE."""
    cdef Py_ssize_t i, j = 0
    cdef bint whole
    while j < count:
        whole = j % SQUARE == 0 and count - j >= SQUARE
        for i from 0 <= i <= j by SQUARE:
            if not whole:
                add_dots_of(columns + i * DOT_STEP, columns + j * DOT_STEP, rows, 1, False,
                            out + i * count + j, count, ahead)
            elif i == j:
                add_dots_of(columns + i * DOT_STEP, NULL, rows, SQUARE, True, out + i * count + j,
                            count, ahead)
            else:
                add_dots_of(columns + i * DOT_STEP, columns + j * DOT_STEP, rows, SQUARE, False,
                            out + i * count + j, count, ahead)
        j += SQUARE if whole else 1


cdef void weigh_column(double* column, Py_ssize_t rows, const double* roots,
                       Powers* sums) noexcept nogil:
    """Multiply a column by the roots of the weights, if there are any, and add it up."""
    cdef vec x, factor, first = zero(), other = zero()
    cdef words bits = splat_word(0)
    cdef Py_ssize_t i
    for i from 0 <= i < rows by LANES:
        x = load(column + i)
        if roots:
            factor = load(roots + i)
            x = keep(positive(factor), x)
            store(column + i, x * factor)
        bits |= to_bits(x)
        first, other = other, muladd(x * factor, factor, first) if roots else first + x
    add_powers(sums, Powers(first + other, zero(), from_bits(bits)))

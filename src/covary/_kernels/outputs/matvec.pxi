# A table's centred rows times a few vectors, and a vector times them. These do too little with each
# value to repay a copy, so floats are read where they lie.

cdef extern from *:
    """
    #if LANES == 8
    #define load_first_singles(p, n) ((fvec)_mm512_maskz_loadu_ps((1u << (n)) - 1, p))
    #else
    OP fvec load_first_singles(const float *p, int n) { fvec v = {0}; if (n == FLOAT_LANES) return *(const fvec *)p; memcpy(&v, p, n * sizeof(float)); return v; }
    #endif
    """
    fvec load_first_singles(const float*, int) nogil

cdef enum:
    MATVEC_ROWS = 1024
    MATVEC_PANEL = 8 * MATVEC_ROWS  # values
    IN_CACHE = 1 << 17  # values
    MOST_RUNS = 64  # columns that are read together
    AT_ONCE = 3  # vectors that each value is multiplied by while it is in a register
    DOWN = 4  # registers of rows that are filled from each column in turn


cdef struct Matvec:
    # per_row = (rows - origin) @ coef + bias. Vector v has an entry per column from
    # coef[v * coef_step], and one per row from per_row[v * row_step].
    char* origin
    char* coef
    char* per_row
    const double* bias  # per vector, or NULL
    Py_ssize_t vectors, coef_step, row_step
    bint single  # whether the rows, the first three arrays and the arithmetic are float32
    bint adds  # to what per_row holds
    bint transposed  # whether to add per_row @ rows to coef instead, where a 0 hides its row
    bint far  # whether to fetch ahead, since the rows are not in cache
    Py_ssize_t onward  # values from the end of a run to the one that will be read in its place


cdef inline Matvec matvec_from(Matvec job, Py_ssize_t column, Py_ssize_t vector) noexcept nogil:
    cdef Py_ssize_t size = sizeof(float) if job.single else sizeof(double)
    job.origin += column * size
    job.coef += (column + vector * job.coef_step) * size
    job.per_row += vector * job.row_step * size
    job.bias, job.vectors = job.bias + vector if job.bias else NULL, job.vectors - vector
    return job


cdef inline Shift shift_to(const void* origin) noexcept nogil:
    """For at most PLAIN_SHIFT columns."""
    return Shift(&ONES[0], <double*>origin, &ZEROS[0])


cdef inline bint goes_by_rows(const Block* block) noexcept nogil:
    return block.by_rows and block.columns > LANES // 3


cdef inline Py_ssize_t matvec_height(Table table, bint twice) noexcept nogil:
    """Rows to take at a time: if they are needed `twice`, so few that they stay in cache."""
    if goes_by_rows(table.blocks) and table.by_rows:
        return min(max(MATVEC_PANEL // 2 // table.columns // 8 * 8, 16), 512)
    return min(max(2**16 // table.columns // 64 * 64, 256), MATVEC_ROWS) if twice else MATVEC_ROWS


cdef inline Py_ssize_t matvec_task(Table table, Py_ssize_t rows, double cost) noexcept nogil:
    """Rows per task. Columns stream from memory only if they are read in long runs."""
    cdef Py_ssize_t least = 8 if table.by_rows else min(max(rows // 2, 8), <Py_ssize_t>MATVEC_ROWS)
    return round_up(task_length(rows, cost, least), 8)


# What the loops below need in either precision. `like` only says which.

cdef inline vector lanes_of(const real* values, int count, const vector* like) noexcept nogil:
    if vector is vec:
        return load_first_reals(values, count)
    else:
        return load_first_singles(<const float*>values, count)


cdef inline vector entries(const char* array, Py_ssize_t i, int count,
                           const vector* like) noexcept nogil:
    if vector is vec:
        return load_first(<const double*>array + i, count)
    else:
        return load_first_singles(<const float*>array + i, count)


cdef inline vector entry_splat(const char* array, Py_ssize_t i, const vector* like) noexcept nogil:
    if vector is vec:
        return splat((<const double*>array)[i])
    else:
        return splat_float((<const float*>array)[i])


cdef inline void zero_sums(vector* sums, int vectors, int each) noexcept nogil:
    cdef int v, k
    for v in range(vectors):
        for k in range(each):
            if vector is vec:
                sums[v * each + k] = zero()
            else:
                sums[v * each + k] = splat_float(0)


cdef inline void add_times(vector* running, vector a, vector b) noexcept nogil:
    if vector is vec:
        running[0] = muladd(a, b, running[0])
    else:
        running[0] = muladd_float(a, b, running[0])


cdef inline void put(const Matvec* job, int v, Py_ssize_t i, int count, vector value,
                     const vector* like) noexcept nogil:
    """Finish `count` rows of vector v."""
    i += v * job.row_step
    if job.adds:
        value += entries(job.per_row, i, count, like)
    if vector is vec:
        store_first(<double*>job.per_row + i, value + job.bias[v] if job.bias else value, count)
    else:
        store_first_singles(<float*>job.per_row + i,
                            value + splat_float(job.bias[v]) if job.bias else value, count)


# Contiguous rows

cdef inline void add_dots(const real* values, const Py_ssize_t* at, Py_ssize_t ahead, Py_ssize_t j,
                          int count, const Matvec* job, int vectors, vector* sums) noexcept nogil:
    cdef vector x, origin = entries(job.origin, j, count, sums)
    cdef vector factors[AT_ONCE]
    cdef int k, v
    for v in range(vectors):
        factors[v] = entries(job.coef, v * job.coef_step + j, count, sums)
    if job.far:
        for k in range(LANES):
            prefetch(values + ahead + at[k])
    for k in range(LANES):
        x = lanes_of(values + at[k], count, sums) - origin
        for v in range(vectors):
            add_times(&sums[v * LANES + k], x, factors[v])


cdef inline vector row_totals(const vector* sums) noexcept nogil:
    """In lane k, the total of vector k of LANES. Working on copies leaves those in registers."""
    cdef vec square[LANES]
    cdef vector each
    cdef int k
    for k in range(LANES):
        each = sums[k]
        if vector is vec:
            square[k] = each
        else:
            square[k] = load_floats(<float*>&each)
            if FLOAT_LANES > LANES:
                square[k] += load_floats(<float*>&each + LANES)
    if vector is vec:
        return totals(square)
    else:
        store_floats(<float*>&each, totals(square))
        return each


cdef inline void dot_rows(const real* values, const Patch* patch, Matvec job, int vectors,
                          const vector* like) noexcept nogil:
    """Multiply LANES rows at a time. The last row stands in for any that are lacking."""
    cdef int k, count, width = LANES if vector is vec else FLOAT_LANES
    cdef Py_ssize_t i, j, rows = patch.rows, columns = patch.columns
    cdef Py_ssize_t whole = columns // width * width, stride = patch.row_stride // <int>sizeof(real)
    cdef Py_ssize_t at[LANES]
    cdef vector sums[AT_ONCE * LANES]
    # Long rows are fetched a little ahead of where they are read, and then those that follow.
    cdef Py_ssize_t near = 1024 // sizeof(real), turn = columns - near if columns >= 2 * near else 0
    cdef Py_ssize_t later = stride * LANES + near - columns if turn else (
        stride * LANES * (1 + 4 * near // (LANES * columns)))
    for k in range(LANES):
        at[k] = k * stride
    for i from 0 <= i < rows by LANES:
        count = lanes_left(rows - i)
        if count < LANES:
            for k in range(LANES):
                at[k] = min(k, count - 1) * stride
        zero_sums(sums, vectors, LANES)
        for j from 0 <= j < whole by width:
            add_dots(values + j, at, near if j < turn else later, j, width, &job, vectors, sums)
        if whole < columns:
            add_dots(values + whole, at, later, whole, columns - whole, &job, vectors, sums)
        put(&job, 0, i, count, row_totals(sums), like)
        if vectors > 1:  # a loop would not be unrolled, and the sums would leave the registers
            put(&job, 1, i, count, row_totals(sums + LANES), like)
        if vectors > 2:
            put(&job, 2, i, count, row_totals(sums + 2 * LANES), like)
        values += LANES * stride


cdef void rows_times_vectors(const real* values, const Patch* patch, const Matvec* whole,
                             const vector* like) noexcept nogil:
    cdef Matvec job = whole[0]
    while job.vectors > 0:
        if job.vectors == 1:
            dot_rows(values, patch, job, 1, like)
        elif job.vectors == 2 or job.vectors == 4:
            dot_rows(values, patch, job, 2, like)
        else:
            dot_rows(values, patch, job, AT_ONCE, like)
        job, job.far = matvec_from(job, 0, 2 if job.vectors == 4 else AT_ONCE), False


cdef void vector_times_rows(const real* values, const Patch* patch,
                            const Matvec* job) noexcept nogil:
    cdef vec sums[4]  # separate chains hide the latency of each
    cdef Py_ssize_t i, j, rows = patch.rows, stride = patch.row_stride // <int>sizeof(real)
    cdef const double* shares = <double*>job.per_row
    cdef double* out = <double*>job.coef
    cdef vec origin
    cdef int k, count
    cdef bint all_count = rows % 4 == 0
    for i in range(rows):
        all_count &= shares[i] != 0
    for j from 0 <= j < patch.columns by LANES:
        count = lanes_left(patch.columns - j)
        origin = load_first(<double*>job.origin + j, count)
        sums[0] = sums[1] = sums[2] = sums[3] = zero()
        for i in range(0, rows, 4):
            for k in range(4):
                if all_count or (i + k < rows and shares[i + k] != 0):
                    sums[k] = muladd(load_first_reals(values + j + (i + k) * stride, count) - origin,
                                     splat(shares[i + k]), sums[k])
        store_first(out + j, load_first(out + j, count) + (sums[0] + sums[1]) + (sums[2] + sums[3]),
                    count)


cdef void multiply_by_rows(Table table, Py_ssize_t row, Py_ssize_t rows, Py_ssize_t column,
                           Py_ssize_t count, Patch* patch, Matvec* job,
                           double* spare) noexcept nogil:
    if not float_rows(patch, rows, count, spare):
        read(table, row, rows, column, count, shift_to(job.origin), spare, count)
        patch[0], job.origin = panel_patch(spare, rows, count), <char*>ZEROS
    if job.transposed and patch.kind == FLOAT32:
        vector_times_rows(<const float*>patch.data, patch, job)
    elif job.transposed:
        vector_times_rows(<const double*>patch.data, patch, job)
    elif job.single:
        rows_times_vectors(<const float*>patch.data, patch, job, <const fvec*>NULL)
    elif patch.kind == FLOAT32:
        rows_times_vectors(<const float*>patch.data, patch, job, <const vec*>NULL)
    else:
        rows_times_vectors(<const double*>patch.data, patch, job, <const vec*>NULL)


# Contiguous columns

cdef inline void put_down(const Matvec* job, int v, Py_ssize_t i, const int* counts, int down,
                          vector* sums) noexcept nogil:
    cdef int k
    for k in range(down):
        put(job, v, i + k * (LANES if vector is vec else FLOAT_LANES), counts[k], sums[k], sums)


cdef inline void combine_runs(const real** runs, int columns, Py_ssize_t i, Py_ssize_t rows,
                              Py_ssize_t ahead, int down, const Matvec* job, int vectors,
                              const vector* like) noexcept nogil:
    """Multiply `rows` rows from row i on, which fit in `down` registers."""
    cdef int j, k, v, width = LANES if vector is vec else FLOAT_LANES
    cdef int counts[DOWN]
    cdef vector x, origin
    cdef vector sums[AT_ONCE * DOWN]
    for k in range(down):
        counts[k] = min(max(rows - k * width, 0), width)
    zero_sums(sums, vectors, DOWN)
    for j in range(columns):
        origin = entry_splat(job.origin, j, sums)
        for k in range(down):
            if job.far:
                prefetch(runs[j] + i + k * width + ahead)
            x = lanes_of(runs[j] + i + k * width, counts[k], sums) - origin
            for v in range(vectors):
                add_times(&sums[v * DOWN + k], x, entry_splat(job.coef, v * job.coef_step + j, sums))
    put_down(job, 0, i, counts, down, sums)
    if vectors > 1:
        put_down(job, 1, i, counts, down, sums + DOWN)
    if vectors > 2:
        put_down(job, 2, i, counts, down, sums + 2 * DOWN)


cdef inline void combine_down(const real** runs, int columns, Py_ssize_t rows, Matvec job,
                              int vectors, const vector* like) noexcept nogil:
    cdef Py_ssize_t i, height = DOWN * (LANES if vector is vec else FLOAT_LANES)
    cdef Py_ssize_t rest = rows % height, near = min(16384 // <int>sizeof(real) // max(columns, 4), rows)
    for i from 0 <= i < rows - rest by height:
        combine_runs(runs, columns, i, height, near if i + near < rows else near + job.onward, DOWN,
                     &job, vectors, like)
    if rest > height // 2:
        combine_runs(runs, columns, rows - rest, rest, 0, DOWN, &job, vectors, like)
    elif rest:
        combine_runs(runs, columns, rows - rest, rest, 0, DOWN // 2, &job, vectors, like)


cdef void runs_times_vectors(const real** runs, int columns, Py_ssize_t rows, const Matvec* whole,
                             const vector* like) noexcept nogil:
    cdef Matvec job = whole[0]
    while job.vectors > 0:
        if job.vectors == columns == 1:
            combine_down(runs, 1, rows, job, 1, like)
        elif job.vectors == 1:
            combine_down(runs, columns, rows, job, 1, like)
        elif job.vectors == 2 or job.vectors == 4:
            combine_down(runs, columns, rows, job, 2, like)
        else:
            combine_down(runs, columns, rows, job, AT_ONCE, like)
        job, job.far = matvec_from(job, 0, 2 if job.vectors == 4 else AT_ONCE), False


cdef inline void dot_runs(const real** runs, int columns, Py_ssize_t rows,
                          Matvec job) noexcept nogil:
    cdef vec sums[LANES]
    cdef vec x, share
    cdef Py_ssize_t i
    cdef int j
    zero_sums(sums, 1, LANES)
    for i from 0 <= i < rows by LANES:
        share = load(<double*>job.per_row + i)  # which is padded with zeros
        for j in range(columns):
            x = (load_reals(runs[j] + i) if rows - i >= LANES else
                 load_first_reals(runs[j] + i, rows - i)) - (<double*>job.origin)[j]
            sums[j] = muladd(share, keep(~equal(share, zero()), x), sums[j])
    store_first(<double*>job.coef, load_first(<double*>job.coef, columns) + row_totals(sums),
                columns)


cdef void vector_times_runs(const real** runs, int columns, Py_ssize_t rows,
                            const Matvec* job) noexcept nogil:
    cdef int j = 0, count
    while j < columns:
        count = LANES if columns - j >= LANES else 2 if columns - j >= 2 else 1
        if count == LANES:
            dot_runs(runs + j, LANES, rows, matvec_from(job[0], j, 0))
        elif count == 2:
            dot_runs(runs + j, min(2, LANES), rows, matvec_from(job[0], j, 0))
        else:
            dot_runs(runs + j, 1, rows, matvec_from(job[0], j, 0))
        j += count


cdef void multiply_by_columns(Table table, Py_ssize_t row, Py_ssize_t rows, Py_ssize_t column,
                              int count, Matvec* job, double* spare) noexcept nogil:
    cdef const double* runs[MOST_RUNS]
    cdef bint rounded = False
    cdef Kind kind = column_runs(table, row, rows, column, count, spare, runs, &rounded)
    cdef int j
    if rounded:
        for j in range(count):
            runs[j] = spare + j * rows
            read_column(table, row, rows, column + j, column_centre(shift_to(job.origin), j),
                        spare + j * rows)
        job.origin = <char*>ZEROS
    if job.transposed and kind == FLOAT32:
        vector_times_runs(<const float**>runs, count, rows, job)
    elif job.transposed:
        vector_times_runs(runs, count, rows, job)
    elif job.single:
        runs_times_vectors(<const float**>runs, count, rows, job, <const fvec*>NULL)
    elif kind == FLOAT32:
        runs_times_vectors(<const float**>runs, count, rows, job, <const vec*>NULL)
    else:
        runs_times_vectors(runs, count, rows, job, <const vec*>NULL)


cdef inline Py_ssize_t columns_alike(Table table, Py_ssize_t column, const Patch* patch,
                                     Py_ssize_t rows, Py_ssize_t left) noexcept nogil:
    """How many of the columns left to take together, starting with those of this patch."""
    cdef Py_ssize_t room = MATVEC_PANEL // rows, count = min(patch.columns, left)
    cdef bint by_rows = goes_by_rows(block_of(table, column))
    cdef Patch lines = patch[0] if by_rows else turned(patch[0])
    if patch.rows >= rows and has_float_rows(&lines):  # so they need no room
        if by_rows:
            return count
        room = max(room, min(count, 2 * room))
    if by_rows:
        return min(count, room, <Py_ssize_t>PLAIN_SHIFT)
    room = min(room, left, <Py_ssize_t>MOST_RUNS)
    while count < room and not goes_by_rows(block_of(table, column + count)):
        count += 1
    return min(count, room)


cdef void matvec(Table table, Py_ssize_t row, Py_ssize_t rows, Py_ssize_t columns,
                 const Matvec* whole) noexcept nogil:
    """Multiply at most MATVEC_ROWS rows of the first columns."""
    cdef double spare[MATVEC_PANEL + LANES]
    cdef Py_ssize_t count, j = 0
    cdef Patch patch
    cdef Matvec job
    while j < columns:
        job, patch = matvec_from(whole[0], j, 0), patch_at(block_of(table, j), row, j)
        count = columns_alike(table, j, &patch, rows, columns - j)
        # The bias comes last, since it may dwarf the rest.
        job.adds, job.bias = job.adds or j > 0, job.bias if j + count == columns else NULL
        if goes_by_rows(block_of(table, j)):
            multiply_by_rows(table, row, rows, j, count, &patch, &job, spare)
        else:
            job.far &= patch.kind <= FLOAT32 and table.rows > 512
            if job.far and patch.columns > 1:
                job.onward = patch.column_stride // size_of(patch.kind) * (
                    count if j + count < columns else -j) - rows * (j + count < columns)
            multiply_by_columns(table, row, rows, j, count, &job, spare)
        j += count

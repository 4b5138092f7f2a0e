# A table's centred rows times a few vectors, and a vector times them. These do too little with each
# value to repay a copy, so floats are read where they lie: along the rows, or as runs of columns.

cdef enum:
    MATVEC_ROWS = 1024
    LONG_RUN = 4096  # rows, of columns that need no panel
    STREAMS = 8  # columns that are read together from memory
    MATVEC_PANEL = 8 * MATVEC_ROWS  # values
    IN_CACHE = 1 << 17  # values
    MOST_RUNS = 64  # columns that are read together from cache
    AT_ONCE = 3  # vectors that each value is multiplied by while it is in a register
    DOWN = 4  # registers of rows that are filled from each column in turn


cdef struct Matvec:
    # per_row = (rows - origin) @ coef + bias. Vector v has an entry per column from
    # coef[v * coef_step], and one per row from per_row[v * row_step].
    char* origin
    char* coef
    char* per_row
    char* bias  # per vector, or NULL
    Py_ssize_t vectors, coef_step, row_step
    bint single  # whether the rows, these arrays and the arithmetic are float32
    bint adds  # to what per_row holds
    bint transposed  # whether to add per_row @ rows to coef instead, where a 0 hides its row
    bint far  # whether to fetch ahead, since the rows are not in cache
    Py_ssize_t onward  # values from the end of a run to the one that will be read in its place


cdef inline Matvec matvec_from(Matvec job, Py_ssize_t column, Py_ssize_t vector) noexcept nogil:
    cdef Py_ssize_t size = sizeof(float) if job.single else sizeof(double)
    job.origin += column * size
    job.coef += (column + vector * job.coef_step) * size
    job.per_row += vector * job.row_step * size
    job.bias, job.vectors = job.bias + vector * size if job.bias else NULL, job.vectors - vector
    return job


cdef inline Shift shift_to(const void* origin) noexcept nogil:
    """For at most PLAIN_SHIFT columns."""
    return Shift(&ONES[0], <double*>origin, &ZEROS[0])


cdef inline bint goes_by_rows(const Block* block) noexcept nogil:
    """A few columns are gathered instead, unless memory would stand idle for all but the first."""
    cdef const Patch* first = &block.chunks.first
    return block.by_rows and (block.columns > LANES // 3 or (
        first.kind == FLOAT64 and first.row_stride >= 32 and first.rows > IN_CACHE))


cdef inline Py_ssize_t matvec_height(Table table, bint twice) noexcept nogil:
    """Rows to take at a time: if they are needed `twice`, so few that they stay in cache,
    if runs of a useful length can."""
    if goes_by_rows(table.blocks) and table.by_rows:
        return min(max(MATVEC_PANEL // 2 // table.columns // 8 * 8, 16), 512)
    if twice and (table.columns <= 512 or not table.float_runs):
        return min(max(2**16 // table.columns // 64 * 64, 256), MATVEC_ROWS)
    return LONG_RUN if table.float_runs else MATVEC_ROWS


cdef inline Py_ssize_t matvec_task(Table table, Py_ssize_t rows, double cost) noexcept nogil:
    """Rows per task. Columns stream from memory only if they are read in long runs."""
    cdef Py_ssize_t least = 8 if table.by_rows else min(max(rows // 2, 8), <Py_ssize_t>LONG_RUN)
    return round_up(task_length(rows, cost, least), 8)


cdef inline Py_ssize_t even_height(Py_ssize_t rows, Py_ssize_t most) noexcept nogil:
    """A few last rows would cost a cache miss in every column."""
    return round_up(divide_up(rows, divide_up(rows, most)), 8)


cdef inline void zero_sums(vector* sums, int vectors, int each) noexcept nogil:
    cdef int v, k
    for v in range(vectors):
        for k in range(each):
            sums[v * each + k] = entry_splat(<char*>ZEROS, 0, sums)


cdef inline void put(const Matvec* job, int v, Py_ssize_t i, int count, vector value,
                     const vector* like) noexcept nogil:
    """Finish `count` rows of vector v."""
    i += v * job.row_step
    if job.adds:
        value += entries(job.per_row, i, count, like)
    if job.bias:
        value += entry_splat(job.bias, v, like)
    if vector is vec:
        store_first(<double*>job.per_row + i, value, count)
    else:
        store_first_singles(<float*>job.per_row + i, value, count)


cdef inline void add_dots(const real* values, const Py_ssize_t* at, Py_ssize_t ahead, Py_ssize_t j,
                          int count, const Matvec* job, int vectors, vector* sums) noexcept nogil:
    cdef vector x, origin = entries(job.origin, j, count, sums)
    cdef vector factors[AT_ONCE]
    cdef int k, v
    for v in range(vectors):
        factors[v] = entries(job.coef, v * job.coef_step + j, count, sums)
    if job.far:
        for k in range(LANES):
            prefetch(values + j + at[k] + ahead)
    for k in range(LANES):
        x = lanes_of(values + j + at[k], count, sums) - origin
        for v in range(vectors):
            add_times(&sums[v * LANES + k], x, factors[v])


cdef inline void rows_times_vectors(const real* values, Patch patch, Matvec job, int vectors,
                                    const vector* like) noexcept nogil:
    """LANES rows at a time. The last row stands in for any that are lacking."""
    cdef int k, count, width = LANES if vector is vec else FLOAT_LANES
    cdef Py_ssize_t i, j, columns = patch.columns, whole = columns // width * width
    cdef Py_ssize_t stride = patch.row_stride // <int>sizeof(real)
    cdef Py_ssize_t at[LANES]
    cdef vector sums[AT_ONCE * LANES]
    # Long rows are fetched a little ahead of where they are read, and then those that follow.
    cdef Py_ssize_t near = 1024 // sizeof(real), turn = columns - near if columns >= 2 * near else 0
    cdef Py_ssize_t later = stride * LANES + near - columns if turn else (
        stride * LANES * (1 + 4 * near // (LANES * columns)))
    for k in range(LANES):
        at[k] = k * stride
    for i from 0 <= i < patch.rows by LANES:
        count = lanes_left(patch.rows - i)
        if count < LANES:
            for k in range(LANES):
                at[k] = min(k, count - 1) * stride
        zero_sums(sums, vectors, LANES)
        for j from 0 <= j < whole by width:
            add_dots(values, at, near if j < turn else later, j, width, &job, vectors, sums)
        if whole < columns:
            add_dots(values, at, later, whole, columns - whole, &job, vectors, sums)
        put(&job, 0, i, count, row_totals(sums), like)
        if vectors > 1:  # a loop would not be unrolled, and the sums would leave the registers
            put(&job, 1, i, count, row_totals(sums + LANES), like)
        if vectors > 2:
            put(&job, 2, i, count, row_totals(sums + 2 * LANES), like)
        values += LANES * stride


cdef inline void combine_runs(const real** runs, int columns, Py_ssize_t i, Py_ssize_t rows,
                              Py_ssize_t ahead, int down, const Matvec* job, int vectors,
                              const vector* like) noexcept nogil:
    """Multiply `rows` rows from row i on, which fit in `down` registers."""
    cdef int j, k, v, width = LANES if vector is vec else FLOAT_LANES
    cdef int counts[DOWN]
    cdef vector x
    cdef vector sums[AT_ONCE * DOWN]
    for k in range(down):
        counts[k] = min(max(rows - k * width, 0), width)
    zero_sums(sums, vectors, DOWN)
    for j in range(columns):
        for k in range(down):
            if job.far:
                prefetch(runs[j] + i + k * width + ahead)
            x = lanes_of(runs[j] + i + k * width, counts[k], like)
            x -= entry_splat(job.origin, j, like)
            for v in range(vectors):
                add_times(&sums[v * DOWN + k], x,
                          entry_splat(job.coef, v * job.coef_step + j, like))
    for k in range(down):
        put(job, 0, i + k * width, counts[k], sums[k], like)
        if vectors > 1:
            put(job, 1, i + k * width, counts[k], sums[DOWN + k], like)
        if vectors > 2:
            put(job, 2, i + k * width, counts[k], sums[2 * DOWN + k], like)


cdef inline void runs_times_vectors(const real** runs, int columns, Py_ssize_t rows, int down,
                                    Matvec job, int vectors, const vector* like) noexcept nogil:
    cdef Py_ssize_t i, height = down * (LANES if vector is vec else FLOAT_LANES)
    cdef Py_ssize_t rest = rows % height
    cdef Py_ssize_t near = min((READ_AHEAD if columns < 4 else 768) // <int>sizeof(real), rows)
    for i from 0 <= i < rows - rest by height:
        combine_runs(runs, columns, i, height, near if i + near < rows else near + job.onward, down,
                     &job, vectors, like)
    if rest > height // 2:
        combine_runs(runs, columns, rows - rest, rest, 0, down, &job, vectors, like)
    elif rest:
        combine_runs(runs, columns, rows - rest, rest, 0, down // 2, &job, vectors, like)


cdef inline void add_band(const real* values, Py_ssize_t stride, Py_ssize_t rows,
                          Py_ssize_t columns, const double* shares, bint all_count,
                          Matvec job) noexcept nogil:
    cdef vec sums[4]  # separate chains hide the latency of each
    cdef double* out = <double*>job.coef
    cdef Py_ssize_t i, j
    cdef vec origin
    cdef int k, count
    for j from 0 <= j < columns by LANES:
        count = lanes_left(columns - j)
        origin = load_first(<double*>job.origin + j, count)
        zero_sums(sums, 1, 4)
        for i in range(0, rows, 4):
            for k in range(4):
                if all_count or (i + k < rows and shares[i + k] != 0):
                    sums[k] = muladd(load_first_reals(values + (i + k) * stride + j, count)
                                     - origin, splat(shares[i + k]), sums[k])
        store_first(out + j, load_first(out + j, count) + (sums[0] + sums[1]) + (sums[2] + sums[3]),
                    count)


cdef void vector_times_rows(const real* values, const Patch* patch,
                            const Matvec* job) noexcept nogil:
    """Long rows go four at a time, since more may all compete for one cache set."""
    cdef Py_ssize_t i, done = 0, stride = patch.row_stride // <int>sizeof(real)
    cdef const double* shares = <double*>job.per_row
    cdef double four[4]
    cdef bint all_count = True
    for i in range(patch.rows):
        all_count &= shares[i] != 0
    while all_count and patch.columns >= 96 and done + 4 <= patch.rows:
        memcpy(four, shares + done, sizeof(four))
        add_band(values + done * stride, stride, 4, patch.columns, four, True, job[0])
        done += 4
    if done < patch.rows:
        add_band(values + done * stride, stride, patch.rows - done, patch.columns, shares + done,
                 all_count and patch.rows % 4 == 0, job[0])


cdef inline void add_shares(const real** runs, const vec* origins, Py_ssize_t i, int count,
                            const double* shares, vec* sums) noexcept nogil:
    cdef vec share = load(shares + i)  # which is padded with zeros
    cdef int k
    for k in range(LANES):
        sums[k] = muladd(share, keep(~equal(share, zero()),
                                     load_first_reals(runs[k] + i, count) - origins[k]), sums[k])


cdef void vector_times_runs(const real** runs, int columns, Py_ssize_t rows,
                            const Matvec* job) noexcept nogil:
    """LANES columns at a time. The last column stands in for any that are lacking."""
    cdef vec sums[LANES]
    cdef vec origins[LANES]
    cdef const real* some[LANES]
    cdef double* out = <double*>job.coef
    cdef Py_ssize_t i, near = min(768 // <int>sizeof(real), rows), whole = rows - rows % LANES
    cdef int j, k, count
    for j from 0 <= j < columns by LANES:
        count = lanes_left(columns - j)
        zero_sums(sums, 1, LANES)
        for k in range(LANES):
            some[k] = runs[j + min(k, count - 1)]
            origins[k] = entry_splat(job.origin, j + min(k, count - 1), sums)
        for i from 0 <= i < whole by LANES:
            if job.far:
                for k in range(LANES):
                    prefetch(some[k] + i + near + (0 if i + near < rows else job.onward))
            add_shares(&some[0], origins, i, LANES, <double*>job.per_row, sums)
        if whole < rows:
            add_shares(&some[0], origins, whole, rows - whole, <double*>job.per_row, sums)
        store_first(out + j, load_first(out + j, count) + row_totals(sums), count)


cdef inline void times_vectors(const real** runs, const Patch* patch, Matvec job, int vectors,
                               const vector* like) noexcept nogil:
    cdef const real* streams[STREAMS]
    if runs == NULL:
        rows_times_vectors(<const real*>patch.data, patch[0], job, vectors, like)
    elif vectors == patch.columns == 1:
        runs_times_vectors(runs, 1, patch.rows, DOWN, job, 1, like)
    elif job.far and patch.columns == STREAMS:
        # Unrolled, each column has its own instruction, by which the processor learns its stride.
        memcpy(streams, runs, sizeof(streams))
        runs_times_vectors(&streams[0], STREAMS, patch.rows, DOWN // 2, job, vectors, like)
    else:
        runs_times_vectors(runs, patch.columns, patch.rows, DOWN, job, vectors, like)


cdef void multiply(const real** runs, const Patch* patch, const Matvec* whole,
                   const vector* like) noexcept nogil:
    """The rows of a patch or, if they are given, runs of its size."""
    cdef Matvec job = whole[0]
    if job.transposed and runs == NULL:
        vector_times_rows(<const real*>patch.data, patch, whole)
    elif job.transposed:
        vector_times_runs(runs, patch.columns, patch.rows, whole)
    while job.vectors > 0 and not job.transposed:
        if job.vectors == 1:
            times_vectors(runs, patch, job, 1, like)
        elif job.vectors == 2 or job.vectors == 4:
            times_vectors(runs, patch, job, 2, like)
        else:
            times_vectors(runs, patch, job, AT_ONCE, like)
        job, job.far = matvec_from(job, 0, 2 if job.vectors == 4 else AT_ONCE), False


cdef inline Py_ssize_t columns_alike(Table table, Py_ssize_t column, Patch patch, Py_ssize_t rows,
                                     Py_ssize_t left, bint far) noexcept nogil:
    """How many of the columns left to take together, starting with those of this patch."""
    cdef Py_ssize_t room = MATVEC_PANEL // rows, count = min(patch.columns, left)
    cdef bint by_rows = goes_by_rows(block_of(table, column))
    cdef Patch lines = patch if by_rows else turned(patch)
    cdef bint in_place = patch.rows >= rows and has_float_rows(&lines)
    if by_rows:
        return count if in_place else min(count, room, <Py_ssize_t>PLAIN_SHIFT)
    if table.float_runs:
        return min(left, STREAMS if far else max(2 * room, STREAMS), <Py_ssize_t>MOST_RUNS)
    while count < min(room, left, MOST_RUNS) and not goes_by_rows(block_of(table, column + count)):
        count += 1
    return min(count, 2 * room if in_place else room, <Py_ssize_t>MOST_RUNS)


cdef void matvec(Table table, Py_ssize_t row, Py_ssize_t rows, Py_ssize_t columns,
                 const Matvec* whole) noexcept nogil:
    """Multiply at most `matvec_height` rows of the first columns."""
    cdef double spare[MATVEC_PANEL + LANES]
    cdef const double* found[MOST_RUNS]
    cdef const double** runs
    cdef Py_ssize_t k, count, j = 0
    cdef Patch patch
    cdef Matvec job
    cdef bint rounded, last
    while j < columns:
        job, patch = matvec_from(whole[0], j, 0), patch_at(block_of(table, j), row, j)
        if not goes_by_rows(block_of(table, j)):  # short columns make one stream
            job.far &= patch.kind <= FLOAT32 and table.rows > 512
        count = columns_alike(table, j, patch, rows, columns - j, job.far)
        last = j + count == columns
        job.adds, job.bias = job.adds or j > 0, job.bias if last else NULL  # it may dwarf the rest
        if goes_by_rows(block_of(table, j)):
            runs, rounded = NULL, not float_rows(&patch, rows, count, spare)
            if rounded:
                read(table, row, rows, j, count, shift_to(job.origin), spare, count)
                patch = panel_patch(spare, rows, count)
        else:
            if job.far and patch.columns > 1:
                k = patch.column_stride // size_of(patch.kind)
                job.onward = -j * k if last else count * k - rows
            runs, rounded, patch.rows, patch.columns = found, False, rows, count
            patch.kind = column_runs(table, row, rows, j, count, spare, runs, &rounded)
            for k in range(count if rounded else 0):
                runs[k] = spare + k * rows
                read_column(table, row, rows, j + k, column_centre(shift_to(job.origin), k),
                            spare + k * rows)
        job.origin = <char*>ZEROS if rounded else job.origin
        if job.single:
            multiply(<const float**>runs, &patch, &job, <const fvec*>NULL)
        elif patch.kind == FLOAT32:
            multiply(<const float**>runs, &patch, &job, <const vec*>NULL)
        else:
            multiply(runs, &patch, &job, <const vec*>NULL)
        j += count

# Where the caller's values lie: arrays side by side, each perhaps in several chunks of rows.

cdef struct Nullable:
    char* data
    Kind kind
    const uint8_t* valid  # a bit per value, from bit `first_bit` on
    Py_ssize_t first_bit


cdef struct Chunk:
    PyObject* array  # axis 0 is the rows; the other axes, flattened, are the columns
    Patch first  # at its first row and column
    Py_ssize_t row
    int ndim


cdef struct Block:
    Chunk* chunks
    Py_ssize_t chunk_count, column, columns
    bint by_rows  # whether a row's values lie closer together than a column's
    bint repeated  # whether every column is the same one


cdef inline Kind stored_kind(Kind kind) noexcept nogil:
    return (<const Nullable*>kind).kind if kind > SPLIT else kind


cdef inline Py_ssize_t chunks_in(block) noexcept:
    return len(<list>block) if type(block) is list else 1


@cython.final
cdef class Table:
    """Columns of equal length, read where they lie.

    Each of `blocks` is an array, or a list of arrays that follow one another down the rows.
    A `WithNulls` will do for an array. A 1-D block stands for `repeat` equal columns.
    """
    cdef Block* blocks
    cdef Chunk* chunks
    cdef Py_ssize_t block_count, chunk_count
    cdef readonly Py_ssize_t rows, columns
    cdef readonly bint by_rows
    cdef bint float_runs  # each column is one contiguous run, and all are float64 or all float32
    cdef readonly bint narrow  # all float32 or float16, so that outputs as large are float32

    def __init__(self, list blocks, Py_ssize_t repeat=1):
        cdef Py_ssize_t chunks = 0, columns_by_rows = 0
        for arrays in blocks:
            chunks += chunks_in(arrays)
        self.reserve(len(blocks), chunks)
        for arrays in blocks:
            columns_by_rows += self.add(arrays, repeat)
        self.by_rows = 2 * columns_by_rows > self.columns

    cdef int reserve(self, Py_ssize_t blocks, Py_ssize_t chunks) except -1:
        assert self.blocks == NULL
        self.blocks = <Block*>malloc(blocks * sizeof(Block) + chunks * sizeof(Chunk) + 1)
        if self.blocks == NULL:
            raise MemoryError
        self.chunks, self.narrow, self.float_runs = <Chunk*>(self.blocks + blocks), True, True

    cdef Py_ssize_t add(self, arrays, Py_ssize_t repeat) except -1:
        """Append a block, and return how many of its columns are read by rows."""
        cdef Block* block = &self.blocks[self.block_count]
        cdef Chunk* chunk = &self.chunks[self.chunk_count]
        cdef Py_ssize_t rows = 0, columns, axis, i
        cdef np.ndarray array
        block[0] = Block(chunk, chunks_in(arrays), self.columns, 0, False, True)
        for i in range(block.chunk_count):
            held = (<list>arrays)[i] if type(arrays) is list else arrays
            array = (<WithNulls>held).stored if type(held) is WithNulls else held
            chunk.first, chunk.row, chunk.ndim = patch_of(array), rows, array.ndim
            if type(held) is WithNulls:
                chunk.first.kind = <Kind>&(<WithNulls>held).values
            elif chunk.ndim > 2:  # its shape is read later, so no other thread may change it
                held = array = array[...]
            Py_INCREF(held)
            chunk.array = <PyObject*>held
            self.chunk_count += 1
            columns = repeat if chunk.ndim == 1 else 1
            for axis in range(1, chunk.ndim):
                columns *= array.shape[axis]
                block.repeated &= array.strides[axis] == 0
            if rows and columns != block.columns:
                raise ValueError("the chunks of a block must have the same columns")
            block.columns = columns
            rows += chunk.first.rows
            chunk += 1
        if self.block_count and rows != self.rows:
            raise ValueError("the blocks of a table must have the same rows")
        cdef const Patch* first = &block.chunks.first
        block.repeated &= block.columns > 1
        block.by_rows = first.columns > 1 and not block.repeated and (
            rows == 1 or abs(first.column_stride) < abs(first.row_stride))
        self.narrow &= stored_kind(first.kind) in (FLOAT32, FLOAT16)
        self.float_runs &= block.chunk_count == 1 and first.row_stride == size_of(first.kind) and (
            self.chunks.first.kind == first.kind <= FLOAT32)
        self.rows = rows
        self.columns += block.columns
        self.block_count += block.columns > 0
        return block.columns if block.by_rows else 0

    def rounding(self):
        """The relative spacing of each column's type, 0 for integers."""
        result = empty(self.columns)
        cdef double* out = doubles(result, self.columns)
        cdef Block block
        cdef Py_ssize_t j
        for block in self.blocks[:self.block_count]:
            kind = stored_kind(block.chunks.first.kind)
            for j in range(block.column, block.column + block.columns):
                out[j] = (2.0 ** -52 if kind == FLOAT64 else 2.0 ** -23 if kind == FLOAT32 else
                          2.0 ** -10 if kind == FLOAT16 else 0)
        return result

    def __dealloc__(self):
        for i in range(self.chunk_count):
            Py_XDECREF(self.chunks[i].array)
        free(self.blocks)


cdef Table table_of(block, Py_ssize_t repeat=1):
    cdef Table table = Table.__new__(Table)
    table.reserve(1, chunks_in(block))
    table.by_rows = table.add(block, repeat) > 0
    return table


cdef Table plain_table(values, bint turned=False):
    """None unless this is a plain column or matrix, not empty, that can be read where it lies."""
    cdef np.ndarray array = <np.ndarray>values
    if not (is_readable(values) and 0 < array.ndim < 3 and np.PyArray_SIZE(array)):
        return None
    return table_of(np.PyArray_Transpose(array, NULL) if turned else array)


cdef inline const Block* block_of(Table table, Py_ssize_t column) noexcept nogil:
    if table.block_count == table.columns:
        return &table.blocks[column]
    cdef Py_ssize_t low = 0, high = table.block_count, middle
    while high - low > 1:
        middle = (low + high) // 2
        if table.blocks[middle].column <= column:
            low = middle
        else:
            high = middle
    return &table.blocks[low]


cdef inline Patch patch_at(const Block* block, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    """The largest that starts at that row and column."""
    cdef Py_ssize_t low = 0, high = block.chunk_count, middle
    while high - low > 1:
        middle = (low + high) // 2
        if block.chunks[middle].row <= row:
            low = middle
        else:
            high = middle
    cdef const Chunk* chunk = &block.chunks[low]
    cdef Patch patch = chunk.first
    row -= chunk.row
    column -= block.column
    patch.data, patch.rows = patch.data + row * patch.row_stride, patch.rows - row
    if chunk.ndim < 3:
        patch.data += column * patch.column_stride
        patch.columns = block.columns - column
        return patch
    cdef const np.npy_intp* shape = np.PyArray_DIMS(<np.ndarray>chunk.array)
    cdef const np.npy_intp* strides = np.PyArray_STRIDES(<np.ndarray>chunk.array)
    cdef int axis
    patch.columns -= column % patch.columns
    for axis in range(chunk.ndim - 1, 0, -1):
        patch.data += column % shape[axis] * strides[axis]
        column //= shape[axis]
    return patch

# Where the caller's values lie: arrays side by side, each perhaps in several chunks of rows.

cdef enum:
    FLOAT64, FLOAT32, FLOAT16, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64
    SPLIT  # a float64 and its rounding error: large integers that have gaps

cdef object dtype
from numpy import dtype

cdef frozenset PLAIN_TYPES = frozenset(map(dtype, "dfe?bhilqBHILQ"))

# One of those or, for values with nulls, the address of their `Nullable`. So whatever is cut from
# a patch can still find its nulls, and only `widen` needs to know of them.
ctypedef size_t Kind


cdef struct Nullable:
    char* data
    Kind kind
    const uint8_t* valid  # a bit per value, from bit `first_bit` on
    Py_ssize_t first_bit


cdef struct Chunk:
    Py_buffer view  # axis 0 is the rows; the other axes, flattened, are the columns
    Py_ssize_t row
    Kind kind


cdef struct Block:
    Chunk* chunks
    Py_ssize_t chunk_count, column, columns
    bint by_rows  # whether a row's values lie closer together than a column's
    bint repeated  # whether every column is the same one


cdef struct Patch:
    # The largest evenly strided rectangle that starts at some row and column.
    char* data
    Py_ssize_t rows, columns, row_stride, column_stride
    Kind kind


cdef inline Kind stored_kind(Kind kind) noexcept nogil:
    return (<const Nullable*>kind).kind if kind > SPLIT else kind


cdef inline Py_ssize_t size_of(Kind kind) noexcept nogil:
    return 8 >> kind if kind < INT8 else 1 << (kind - INT8) % 4


cdef Kind kind_of(const Py_buffer* view) except *:
    cdef const char* code = view.format + (view.format[0] in b"@=<")
    cdef int size_rank = (view.itemsize > 1) + (view.itemsize > 2) + (view.itemsize > 4)
    if code[0] in b"dfe":
        return <Kind>(FLOAT64 + 3 - size_rank)
    if code[0] in b"bhilq":
        return <Kind>(INT8 + size_rank)
    if code[0] in b"?BHILQ":
        return <Kind>(UINT8 + size_rank)
    if code[0] == b"Z" and code[1] == b"d":
        return SPLIT
    raise TypeError(f"the kernels cannot read values of format {view.format.decode()}")


cdef inline Py_ssize_t chunks_in(block) noexcept:
    return len(<list>block) if type(block) is list else 1


@cython.final
cdef class Table:
    """Columns of equal length, read where they lie.

    Each of `blocks` is an array, or a list of arrays that follow one another down the rows.
    A `Borrowed` will do for an array. A 1-D block stands for `repeat` equal columns.
    """
    cdef Block* blocks
    cdef Chunk* chunks
    cdef Py_ssize_t block_count, chunk_count
    cdef readonly Py_ssize_t rows, columns
    cdef readonly bint by_rows

    def __cinit__(self, list blocks, bint writable=False, Py_ssize_t repeat=1):
        cdef Py_ssize_t chunks = 0, columns_by_rows = 0
        for arrays in blocks:
            chunks += chunks_in(arrays)
        self.blocks = <Block*>malloc(len(blocks) * sizeof(Block) + chunks * sizeof(Chunk))
        if self.blocks == NULL:
            raise MemoryError
        self.chunks = <Chunk*>(self.blocks + len(blocks))
        for arrays in blocks:
            columns_by_rows += self.add(arrays, writable, repeat)
        self.by_rows = 2 * columns_by_rows > self.columns

    cdef Py_ssize_t add(self, arrays, bint writable, Py_ssize_t repeat) except -1:
        """Append a block, and return how many of its columns are read by rows."""
        cdef Block* block = &self.blocks[self.block_count]
        cdef Chunk* chunk = &self.chunks[self.chunk_count]
        cdef Py_ssize_t rows = 0, columns, axis, i
        cdef int flags = PyBUF_RECORDS if writable else PyBUF_RECORDS_RO
        block[0] = Block(chunk, chunks_in(arrays), self.columns, 0, False, True)
        for i in range(block.chunk_count):
            array = (<list>arrays)[i] if type(arrays) is list else arrays
            if type(array) is Borrowed:
                (<Borrowed>array).lend(&chunk.view, flags)
            else:
                PyObject_GetBuffer(array, &chunk.view, flags)
            self.chunk_count += 1
            chunk.row, columns = rows, 1
            chunk.kind = (<Borrowed>array).kind() if type(array) is Borrowed else kind_of(
                &chunk.view)
            if chunk.view.ndim == 1:
                columns = repeat
            for axis in range(1, chunk.view.ndim):
                columns *= chunk.view.shape[axis]
                block.repeated &= chunk.view.strides[axis] == 0
            if chunk.view.ndim == 0 or (rows and columns != block.columns):
                raise ValueError("the chunks of a block must have the same columns")
            block.columns = columns
            rows += chunk.view.shape[0]
            chunk += 1
        if self.block_count and rows != self.rows:
            raise ValueError("the blocks of a table must have the same rows")
        cdef Py_buffer* view = &block.chunks.view
        axis = view.ndim - 1
        block.repeated &= block.columns > 1
        block.by_rows = axis > 0 and view.shape[axis] > 1 and not block.repeated and (
            rows == 1 or abs(view.strides[axis]) < abs(view.strides[0]))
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
            kind = stored_kind(block.chunks.kind)
            for j in range(block.column, block.column + block.columns):
                out[j] = (2.0 ** -52 if kind == FLOAT64 else 2.0 ** -23 if kind == FLOAT32 else
                          2.0 ** -10 if kind == FLOAT16 else 0)
        return result

    def __dealloc__(self):
        for i in range(self.chunk_count):
            PyBuffer_Release(&self.chunks[i].view)
        free(self.blocks)


cpdef Table plain_table(array, bint turned=False):
    """None unless this is a plain column or matrix, not empty, that can be read where it lies."""
    if type(array) is not ndarray or array.dtype not in PLAIN_TYPES:
        return None
    cdef Table table = Table([array.T if turned else array]) if 0 < array.ndim < 3 else None
    # NumPy marks the format of unaligned values with a prefix.
    aligned = table is not None and table.chunks.view.format[1] == 0
    return table if aligned and table.rows and table.columns else None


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
    cdef Py_ssize_t low = 0, high = block.chunk_count, middle
    while high - low > 1:
        middle = (low + high) // 2
        if block.chunks[middle].row <= row:
            low = middle
        else:
            high = middle
    cdef const Chunk* chunk = &block.chunks[low]
    cdef const Py_ssize_t* shape = chunk.view.shape
    cdef const Py_ssize_t* strides = chunk.view.strides
    cdef int axis, last = chunk.view.ndim - 1
    row -= chunk.row
    column -= block.column
    cdef Patch patch = Patch(<char*>chunk.view.buf + row * strides[0], shape[0] - row,
                             block.columns - column, strides[0], strides[last], chunk.kind)
    if last > 1:
        patch.columns = shape[last] - column % shape[last]
        for axis in range(last, 1, -1):
            patch.data += column % shape[axis] * strides[axis]
            column //= shape[axis]
    if last > 0:
        patch.data += column * strides[1]
    else:
        patch.column_stride = 0
    return patch

# NumPy arrays: where their values lie, and new ones. The buffer protocol or a typed memoryview
# would do, but each use of those costs as much as summing a thousand values.

cdef object finalize
from weakref import finalize

cdef enum:
    FLOAT64, FLOAT32, FLOAT16, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64
    SPLIT  # a float64 and its rounding error: large integers that have gaps
    NO_KIND

# One of those or, for values with nulls, the address of their `Nullable`. So whatever is cut from
# a patch can still find its nulls, and only `widen` needs to know of them.
ctypedef size_t Kind

cdef Kind INDEX = INT64 if sizeof(Py_ssize_t) == 8 else INT32
cdef int[11] NUMPY_TYPES = [
    np.NPY_FLOAT64, np.NPY_FLOAT32, np.NPY_FLOAT16, np.NPY_INT8, np.NPY_INT16, np.NPY_INT32,
    np.NPY_INT64, np.NPY_UINT8, np.NPY_UINT16, np.NPY_UINT32, np.NPY_UINT64]

cdef enum:
    HUGE_PAGE = 1 << 21  # bytes


cdef struct Patch:
    # An evenly strided rectangle of values. Strides are in bytes.
    char* data
    Py_ssize_t rows, columns, row_stride, column_stride
    Kind kind


cdef inline Py_ssize_t size_of(Kind kind) noexcept nogil:
    return 8 >> kind if kind < INT8 else 1 << (kind - INT8) % 4


cdef inline Kind kind_of(np.ndarray array) noexcept:
    cdef Py_ssize_t size = np.PyArray_ITEMSIZE(array)
    cdef int size_rank = (size > 1) + (size > 2) + (size > 4)
    if not np.PyArray_ISBEHAVED_RO(array):  # aligned, and in this machine's byte order
        return NO_KIND
    if np.PyArray_ISFLOAT(array) and size <= 8:
        return FLOAT64 + 3 - size_rank
    if np.PyArray_ISSIGNED(array):
        return INT8 + size_rank
    if np.PyArray_ISUNSIGNED(array) or np.PyArray_ISBOOL(array):
        return UINT8 + size_rank
    return SPLIT if np.PyArray_TYPE(array) == np.NPY_COMPLEX128 else NO_KIND


cpdef bint is_readable(values) noexcept:
    """Whether this is a plain array that the kernels can read where it lies."""
    return type(values) is np.ndarray and kind_of(<np.ndarray>values) < SPLIT


cdef dict stand_ins = {}


cdef np.ndarray stand_in_for(array):
    """An aligned copy to read from, which lasts as long as the array's own memory. Dask and pickle
    can rebuild a model's or a summary's arrays inside a message, at any address."""
    owner = array.base if isinstance(array.base, np.ndarray) else array
    key = id(owner), <size_t>np.PyArray_DATA(array), array.shape, array.strides, array.dtype
    fresh = array.copy("K")
    if (kept := stand_ins.setdefault(key, fresh)) is fresh:
        finalize(owner, stand_ins.pop, key)
    kept[...] = fresh
    return kept


cdef inline Patch patch_of(np.ndarray array) except *:
    """Along its first axis and its last. One dimension is one column."""
    if array is not None and not np.PyArray_ISALIGNED(array):
        array = stand_in_for(array)
    if array is None or not array.ndim or kind_of(array) == NO_KIND:
        raise TypeError(f"the kernels cannot read {array!r}")
    cdef int last = array.ndim - 1
    cdef Patch patch = Patch(array.data, array.shape[0], array.shape[last] if last else 1,
                             array.strides[0], array.strides[last] if last else 0, kind_of(array))
    if last < 2 and np.PyArray_IS_C_CONTIGUOUS(array):  # an axis of one entry may have any stride
        patch.row_stride = patch.columns * np.PyArray_ITEMSIZE(array)
        patch.column_stride = last * np.PyArray_ITEMSIZE(array)
    return patch


cdef void* data_of(np.ndarray array, Py_ssize_t count, Py_ssize_t item_size,
                   bint any_order=False) except NULL:
    """The data of a contiguous array of at least `count` such values."""
    if array is None or np.PyArray_ITEMSIZE(array) != item_size or not (
            np.PyArray_IS_C_CONTIGUOUS(array) or (any_order and np.PyArray_IS_F_CONTIGUOUS(array))):
        raise BufferError(f"expected contiguous values of {item_size} bytes")
    if np.PyArray_SIZE(array) < count:
        raise BufferError(f"expected at least {count} values")
    if not np.PyArray_ISALIGNED(array):
        array = stand_in_for(array)
    return array.data


cdef double* doubles(np.ndarray array, Py_ssize_t count) except NULL:
    return <double*>data_of(array, count, sizeof(double))


cdef Py_ssize_t* indices(np.ndarray array, Py_ssize_t count) except NULL:
    return <Py_ssize_t*>data_of(array, count, sizeof(Py_ssize_t))


cdef np.ndarray view_of(owner, void* data, int ndim, np.npy_intp* shape, Kind kind, int flags,
                        type subclass=np.ndarray):
    """An array over memory that lasts as long as its owner."""
    cdef np.ndarray view = np.PyArray_New(subclass, ndim, shape, NUMPY_TYPES[kind], NULL, data, 0,
                                          flags, <object>NULL)
    np.set_array_base(view, owner)
    return view


cdef np.ndarray new_array(int ndim, np.npy_intp* shape, Kind kind=FLOAT64, bint fortran=False,
                          type subclass=np.ndarray):
    """From 32 MB malloc maps fresh memory each time, and whatever comes before its first huge page
    would be faulted in as hundreds of small ones. So such an array starts at that page."""
    cdef double size = size_of(kind)
    for axis in range(ndim):
        size *= shape[axis]
    if not 16 * HUGE_PAGE <= size < 2.0 ** 50:
        return np.PyArray_New(subclass, ndim, shape, NUMPY_TYPES[kind], NULL, NULL, 0, fortran,
                              <object>NULL)
    cdef np.ndarray memory = empty(<Py_ssize_t>size + HUGE_PAGE, UINT8)
    return view_of(memory, memory.data + -<size_t>memory.data % HUGE_PAGE, ndim, shape, kind,
                   np.NPY_ARRAY_FARRAY if fortran else np.NPY_ARRAY_CARRAY, subclass)


cdef inline int read_shape(given, np.npy_intp* shape) except -1:
    """A length, or a tuple of at most two. Return how many."""
    if type(given) is not tuple:
        shape[0] = given
        return 1
    shape[0], shape[1] = given[0], given[len(given) - 1]
    return len(given)


cdef np.ndarray empty(given, Kind kind=FLOAT64):
    cdef np.npy_intp[2] shape
    return np.PyArray_EMPTY(read_shape(given, shape), shape, NUMPY_TYPES[kind], False)


cdef np.ndarray zeros(given, Kind kind=FLOAT64):
    cdef np.npy_intp[2] shape
    return np.PyArray_ZEROS(read_shape(given, shape), shape, NUMPY_TYPES[kind], False)


cdef np.ndarray square_in(np.ndarray values, Py_ssize_t side):
    """The first float64 values of an array, as a square matrix."""
    cdef np.npy_intp[2] shape = [side, side]
    return view_of(values, doubles(values, side * side), 2, shape, FLOAT64, np.NPY_ARRAY_CARRAY)

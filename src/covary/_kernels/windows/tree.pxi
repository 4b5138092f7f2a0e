# The summary of any range of whole blocks of rows, from a tree: every block's summary, then those
# of pairs of blocks, and so on up.

cdef enum:
    BLOCK = 64  # rows


cdef void load_nodes(Walker walker, const double* level, const Py_ssize_t* nodes,
                     vec* out) noexcept nogil:
    """One node per lane, or an empty summary for node -1."""
    cdef Py_ssize_t at[LANES]
    cdef Py_ssize_t i
    cdef vec numbers
    cdef int k
    for k in range(LANES):
        at[k], (<double*>&numbers)[k] = max(nodes[k], 0) * walker.size, nodes[k]
    clear(walker, out)
    for i in range(walker.size):
        out[i] = choose(less(numbers, zero()), out[i], gathered(level + i, at))


cdef void store_nodes(Walker walker, double* nodes, int count, const vec* summary) noexcept nogil:
    cdef Py_ssize_t i, size = walker.size
    cdef int k
    for k in range(count):
        for i in range(size):
            nodes[k * size + i] = (<const double*>summary)[i * LANES + k]


cdef void plant_leaves(Walker walker, double* tree, Py_ssize_t first,
                       Py_ssize_t stop) noexcept nogil:
    cdef vec* summary = walker.spare + walker.size
    cdef Py_ssize_t block
    cdef Runs runs
    cdef int k
    for block from first <= block < stop by LANES:
        for k in range(LANES):
            runs.first[k], runs.length[k] = (block + k) * BLOCK, BLOCK * (block + k < stop)
        fetch(walker, &walker.heads, &runs)
        clear(walker, summary)
        append_runs(walker, &runs, summary)
        store_nodes(walker, tree + block * walker.size, lanes_left(stop - block), summary)


cdef void grow_tree(Walker walker, double* level) noexcept nogil:
    cdef Py_ssize_t parent, count = walker.x.rows // BLOCK
    cdef Py_ssize_t nodes[LANES]
    cdef int k, side
    while count > 1:
        for parent from 0 <= parent < count // 2 by LANES:
            for side in range(2):
                for k in range(LANES):
                    nodes[k] = 2 * (parent + k) + side if parent + k < count // 2 else -1
                load_nodes(walker, level, nodes, walker.spare + side * walker.size)
            append(walker, walker.spare, walker.spare + walker.size, False)
            store_nodes(walker, level + (count + parent) * walker.size,
                        lanes_left(count // 2 - parent), walker.spare)
        level, count = level + count * walker.size, count // 2


cdef void summarise_blocks(Walker walker, const double* level, const Py_ssize_t* first,
                           const Py_ssize_t* stop, vec* out) noexcept nogil:
    """In each lane, the summary of the whole blocks from row `first` to row `stop`."""
    cdef Py_ssize_t ends[2][LANES]
    cdef Py_ssize_t nodes[LANES]
    cdef Py_ssize_t count = walker.x.rows // BLOCK
    cdef bint more = False, taken
    cdef int k, side
    clear(walker, out)
    for k in range(LANES):
        ends[0][k], ends[1][k] = first[k] // BLOCK, stop[k] // BLOCK
        more |= ends[0][k] < ends[1][k]
    while more:
        # A fading range starts at row 0, so its nodes all come from the right, latest first.
        for side in range(2):
            taken = False
            for k in range(LANES):
                nodes[k] = -1
                if ends[0][k] < ends[1][k] and ends[side][k] & 1:
                    nodes[k], taken = ends[side][k] - side, True
                    ends[side][k] += 1 - 2 * side
            if taken:
                load_nodes(walker, level, nodes, walker.spare)
                append(walker, walker.spare, out, False)
                memcpy(out, walker.spare, walker.size * sizeof(vec))
        level, count, more = level + count * walker.size, count // 2, False
        for k in range(LANES):
            ends[0][k], ends[1][k] = ends[0][k] >> 1, ends[1][k] >> 1
            more |= ends[0][k] < ends[1][k]


cdef inline Py_ssize_t tree_size(Walker walker) noexcept nogil:
    return 2 * (walker.x.rows // BLOCK) * walker.size


def new_tree(Walker walker not None, Py_ssize_t longest):
    """Room for a tree, or None if no window is long enough to need one."""
    if longest > SEGMENT or walker.fading:
        return empty((2 * (walker.x.rows // BLOCK), walker.size))


def plant(Walker walker not None, tree, Py_ssize_t column, Py_ssize_t first, Py_ssize_t stop):
    """Summarise some of a column's leaves, which are the first half of its tree."""
    cdef double* nodes = doubles(tree, tree_size(walker))
    with nogil:
        select_column(walker, column)
        plant_leaves(walker, nodes, first, stop)


def grow(Walker walker not None, tree):
    cdef double* nodes = doubles(tree, tree_size(walker))
    with nogil:
        grow_tree(walker, nodes)

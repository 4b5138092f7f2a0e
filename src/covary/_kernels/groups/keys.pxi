# From keys to group numbers, and from those to the rows of each group. A missing key is -1.

ctypedef fused key_type:
    int32_t
    int64_t


cdef int32_t* code_data(object codes, Py_ssize_t count) except NULL:
    return <int32_t*>data_of(codes, count, sizeof(int32_t))


cdef inline (int64_t, int64_t) narrow(const key_type* keys, Py_ssize_t count,
                                      int32_t* codes) noexcept nogil:
    """Copy the keys' low bits, and return the least and the greatest key."""
    cdef key_type lowest = keys[0], highest = keys[0]
    cdef Py_ssize_t i
    for i in range(count):
        lowest, highest, codes[i] = min(lowest, keys[i]), max(highest, keys[i]), <int32_t>keys[i]
    return lowest, highest


cdef class CodesJob(Job):
    """A pass over codes that stand for the `span` integers from `lowest`, by their low bits."""
    cdef int32_t* codes
    cdef int64_t lowest
    cdef Py_ssize_t span

    cdef int start(self, codes, double cost) except -1:
        cdef Py_ssize_t rows = len(codes)
        self.codes = code_data(codes, rows)
        self.cut(rows, cost, task_length(rows, cost, RUN))


@cython.final
cdef class Narrowing(CodesJob):
    cdef const void* keys
    cdef Py_ssize_t key_size
    cdef int64_t highest
    cdef (int64_t, int64_t)* ranges  # one per slot

    cdef void work(self, Task task) noexcept nogil:
        if self.key_size == 8:
            self.ranges[task.slot] = narrow(<const int64_t*>self.keys + task.start,
                                            task.stop - task.start, self.codes + task.start)
        else:
            self.ranges[task.slot] = narrow(<const int32_t*>self.keys + task.start,
                                            task.stop - task.start, self.codes + task.start)

    cdef int gather(self, int slot, bint is_first) except -1:
        lowest, highest = self.ranges[slot]
        self.lowest = lowest if is_first else min(lowest, self.lowest)
        self.highest = highest if is_first else max(highest, self.highest)


@cython.final
cdef class Marking(CodesJob):
    cdef uint8_t* present  # a table for each thread, or they would fight over it

    cdef void work(self, Task task) noexcept nogil:
        cdef uint8_t* present = self.present + task.thread * round_up(self.span, 2 * CACHE_LINE)
        cdef const int32_t* codes = self.codes
        cdef uint32_t lowest = <uint32_t>self.lowest
        cdef Py_ssize_t i, row, known = 0
        for row from task.start <= row < task.stop by RUN:
            while known < self.span and present[known]:
                known += 1
            if known == self.span:
                return
            for i in range(row, min(row + RUN, task.stop)):
                present[<uint32_t>codes[i] - lowest] = True


@cython.final
cdef class Renumbering(CodesJob):
    cdef const int32_t* table  # NULL numbers them all in order

    cdef void work(self, Task task) noexcept nogil:
        cdef const int32_t* table = self.table
        cdef int32_t* codes = self.codes
        cdef uint32_t place, lowest = <uint32_t>self.lowest, span = self.span
        cdef Py_ssize_t i
        for i in range(task.start, task.stop):
            place = <uint32_t>codes[i] - lowest
            codes[i] = <int32_t>place if table == NULL else table[place] if place < span else -1


def renumber(codes, table):
    """Replace each code by its entry in the table."""
    cdef Renumbering job = Renumbering.__new__(Renumbering)
    job.span = len(table)
    job.table = code_data(table, job.span)
    job.start(codes, 4)
    job.run()


def number_integers(keys):
    """Codes, and the sorted distinct keys as int64, for contiguous int64 or int32 keys.
    None if they lie too far apart for a table."""
    cdef Py_ssize_t rows = len(keys)
    cdef Narrowing narrowing = Narrowing.__new__(Narrowing)
    cdef Arena arena = Arena()
    codes = empty(rows, INT32)
    narrowing.key_size = 8 if keys.itemsize == 8 else 4
    narrowing.keys = data_of(keys, rows, narrowing.key_size)
    narrowing.start(codes, 2)
    narrowing.ranges = <(int64_t, int64_t)*>arena.take(2 * narrowing.slots)
    narrowing.run()
    cdef int64_t lowest = narrowing.lowest
    cdef uint64_t reach = <uint64_t>narrowing.highest - <uint64_t>lowest
    if reach >= <uint64_t>min(max(2 * rows, 1024), 0x7fffffff):
        return None

    cdef Py_ssize_t i, k, count = 0, span = reach + 1, size = round_up(span, 2 * CACHE_LINE)
    cdef Marking marking = Marking.__new__(Marking)
    marking.lowest, marking.span = lowest, span
    marking.start(codes, 3 if 16 * span > rows else 0.3)
    marking.threads = min(marking.threads, 1 + 4 * rows // size)
    cdef uint8_t* present = <uint8_t*>arena.zeros(marking.threads * size // 8)
    marking.present = present
    marking.run()
    for k in range(1, marking.threads):
        for i in range(span):
            present[i] |= present[k * size + i]
    for i in range(span):
        count += present[i]

    found = empty(count, INT64)
    cdef int64_t* distinct = <int64_t*>doubles(found, count)
    cdef int32_t* ranks = <int32_t*>arena.array(span, sizeof(int32_t))
    k = 0
    for i in range(span):  # the last is present, so no write is past the end
        distinct[k], ranks[i] = lowest + i, k
        k += present[i]
    cdef Renumbering renumbering = Renumbering.__new__(Renumbering)
    if lowest or count < span:
        renumbering.lowest, renumbering.span = lowest, span
        if count < span:
            renumbering.table = ranks
        renumbering.start(codes, 4 if count < span else 1)
        renumbering.run()
    return codes, found


cdef inline uint64_t hash_of(const uint64_t* key, Py_ssize_t words) noexcept nogil:
    cdef uint64_t mixed = 0
    cdef Py_ssize_t j
    for j in range(words):
        mixed = (mixed ^ key[j]) * 0x9e3779b97f4a7c15ULL
        mixed = (mixed ^ (mixed >> 32)) * 0x9e3779b97f4a7c15ULL
    return mixed >> 24


cdef inline uint64_t* slot_for(const uint64_t* key, Py_ssize_t words, uint64_t* slots,
                               uint64_t capacity) noexcept nogil:
    """The key's slot, or the free one where it belongs. A slot is a code + 1, then the key."""
    cdef uint64_t at = hash_of(key, words), differs
    cdef uint64_t* slot
    cdef Py_ssize_t j
    while True:
        slot, differs = slots + (at & (capacity - 1)) * (words + 1), 0
        for j in range(words):
            differs |= slot[1 + j] ^ key[j]
        if not (differs and slot[0]):
            return slot
        at += 1


cdef struct Hash:
    uint64_t* slots
    Py_ssize_t capacity, count


cdef inline Py_ssize_t add_keys(Hash* table, const uint64_t* keys, Py_ssize_t words, Py_ssize_t row,
                                Py_ssize_t rows, int32_t* codes,
                                int32_t* first_rows) noexcept nogil:
    """Number keys until the table is too full, and return the row reached. A collision costs a
    mispredicted branch, so a table that fits the cache is kept nearly empty."""
    cdef Py_ssize_t capacity = table.capacity
    cdef bint cached = capacity * (words + 1) <= 1 << 16
    cdef uint64_t* slots = table.slots
    cdef uint64_t* slot
    for row in range(row, rows):
        if not cached:
            prefetch(slots + (hash_of(keys + min(row + 16, rows - 1) * words, words)
                              & (capacity - 1)) * (words + 1))
        slot = slot_for(keys + row * words, words, slots, capacity)
        if not slot[0]:
            if table.count >= capacity // (16 if cached and rows > 4 * capacity else 2):
                return row
            first_rows[table.count] = row
            table.count += 1
            slot[0] = table.count
            memcpy(slot + 1, keys + row * words, 8 * words)
        codes[row] = slot[0] - 1
    return rows


def number_keys(const uint64_t[:, ::1] keys):
    """Codes for the distinct rows of `keys` in order of appearance, and the first of each."""
    cdef Py_ssize_t j, row = 0, rows = keys.shape[0], words = keys.shape[1]
    results = empty(rows, INT32), empty(rows, INT32)
    cdef int32_t* codes = code_data(results[0], rows)
    cdef int32_t* first_rows = code_data(results[1], rows)
    cdef Hash old, table = Hash(NULL, 0, 0)
    cdef uint64_t* slot
    memory = None
    while row < rows:
        old, old_memory, table.capacity = table, memory, max(4 * table.capacity, 512)
        memory = zeros(table.capacity * (words + 1))
        table.slots = <uint64_t*>doubles(memory, 0)
        with nogil:
            for j in range(old.capacity):
                slot = old.slots + j * (words + 1)
                if slot[0]:
                    memcpy(slot_for(slot + 1, words, table.slots, table.capacity), slot,
                           8 * (words + 1))
            if words == 1:
                row = add_keys(&table, &keys[0, 0], 1, row, rows, codes, first_rows)
            else:
                row = add_keys(&table, &keys[0, 0], words, row, rows, codes, first_rows)
        del old_memory
    return results[0], results[1][:table.count]


def sort_rows(numbers, const uint8_t[::1] wanted):
    """The rows of the wanted groups, one group after another, and the bounds between them."""
    cdef Py_ssize_t i, row, count = 0, groups = 0, n = len(numbers)
    cdef const int32_t* codes = code_data(numbers, n)
    cdef Arena arena = Arena()
    cdef int32_t* rows = <int32_t*>arena.array(n, sizeof(int32_t))
    cdef int32_t* cursors = <int32_t*>arena.zeros(wanted.shape[0] // 2 + 1)
    with nogil:
        for i in range(n):
            if codes[i] >= 0 and wanted[codes[i]]:
                rows[count] = i
                cursors[codes[i]] += 1
                count += 1
        for i in range(wanted.shape[0]):
            groups += wanted[i]
    results = empty(count, INDEX), zeros(groups + 1, INDEX)
    cdef Py_ssize_t[::1] order = results[0], bounds = results[1]
    with nogil:
        groups = 0
        for i in range(wanted.shape[0]):
            if wanted[i]:
                bounds[groups + 1], cursors[i] = bounds[groups] + cursors[i], bounds[groups]
                groups += 1
        for row in rows[:count]:
            order[cursors[codes[row]]] = row
            cursors[codes[row]] += 1
    return results

# From keys to group numbers, and from those to the rows of each group. A missing key is -1.

def key_range(const int64_t[::1] keys):
    cdef int64_t lowest = keys[0], highest = keys[0]
    cdef Py_ssize_t i
    with nogil:
        for i in range(keys.shape[0]):
            lowest, highest = min(lowest, keys[i]), max(highest, keys[i])
    return lowest, highest


def mark_present(const int64_t[::1] keys, int64_t lowest, unsigned char[::1] present):
    """Mark each key's place in a table that starts at `lowest`."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(keys.shape[0]):
            present[keys[i] - lowest] = 1


def look_up(const int64_t[::1] keys, int64_t lowest, const int32_t[::1] table, int32_t[::1] codes):
    """Find each key in a table that starts at `lowest`. Lower keys are missing."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(keys.shape[0]):
            codes[i] = table[keys[i] - lowest] if keys[i] >= lowest else -1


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


def number_keys(const uint64_t[:, ::1] keys, int32_t[::1] codes):
    """Number the distinct rows of `keys` in order of appearance, and return how many there are."""
    cdef Py_ssize_t i = 0, j, count = 0, n = keys.shape[0], words = keys.shape[1]
    cdef Py_ssize_t capacity = 0, old_capacity
    cdef uint64_t* slots = NULL
    cdef uint64_t* old
    cdef uint64_t* slot
    cdef Arena arena = None, old_arena
    while i < n:
        old, old_capacity, old_arena = slots, capacity, arena
        capacity, arena = max(4 * capacity, 4096), Arena()
        slots = <uint64_t*>arena.zeros(capacity * (words + 1))
        with nogil:
            for j in range(old_capacity):
                slot = old + j * (words + 1)
                if slot[0]:
                    memcpy(slot_for(slot + 1, words, slots, capacity), slot, 8 * (words + 1))
            while i < n and 2 * count < capacity:
                prefetch(slots + (hash_of(&keys[min(i + 16, n - 1), 0], words) & (capacity - 1))
                         * (words + 1))
                slot = slot_for(&keys[i, 0], words, slots, capacity)
                if not slot[0]:
                    count += 1
                    slot[0] = count
                    memcpy(slot + 1, &keys[i, 0], 8 * words)
                codes[i] = slot[0] - 1
                i += 1
        del old_arena
    return count


def sort_rows(const int32_t[::1] codes, Py_ssize_t[::1] cursors, Py_ssize_t[::1] order):
    """A counting sort: put each row at its group's cursor, unless that is negative."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(codes.shape[0]):
            if codes[i] >= 0 and cursors[codes[i]] >= 0:
                order[cursors[codes[i]]] = i
                cursors[codes[i]] += 1


def count_rows(const int32_t[::1] codes, Py_ssize_t[::1] counts):
    cdef Py_ssize_t i
    with nogil:
        for i in range(codes.shape[0]):
            if codes[i] >= 0:
                counts[codes[i]] += 1

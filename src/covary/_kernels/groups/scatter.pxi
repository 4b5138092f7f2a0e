# Answers for unsorted groups: one pass adds each row to its group's record.
#
# A record holds sums about the first row that reached it. Each part of the rows has records of its
# own, which are merged afterwards. The few groups whose sums show that they lost digits are
# reported, to be redone from their rows.

cdef extern from "<fenv.h>" nogil:
    int FE_UNDERFLOW
    int feclearexcept(int)
    int fetestexcept(int)

cdef enum:
    MOST_PARTS = 64
    MOST_ALIKE = 30_000_000  # repeated values round alike, and so many in one sum may cost 1e-9
    SCATTER_PANEL = 2048  # values
    CACHED_RECORDS = 1 << 16  # doubles


cdef struct Batch:
    # Some rows, ready to be added. `errors` is what large integers lost as float64, if `rounded`.
    Py_ssize_t rows
    const double* values[3]  # x, y and the weights
    double* panels[3]
    double* errors[2]
    bint rounded
    Py_ssize_t places[RUN + 16]  # of their records, and of the next few rows'
    char gap[8 * GAP]


cdef class Scatter(Job):
    """The columns are taken in slabs, and a task adds one part of the rows of one slab.

    A part may have several copies of its records, which rows take in turn, so that a row need not
    wait for the one before to be stored. Before each copy is a record for the rows left out.
    """
    cdef Table x, y, weights
    cdef Answer answer
    cdef Arena arena
    cdef object memory
    cdef const int32_t* codes
    cdef double* records
    cdef Batch* batches  # one per thread
    cdef unsigned char* doubts  # one per answer
    cdef Shift none
    cdef Py_ssize_t rows, groups, record, width, part_rows, part_size, parts, copies
    cdef int most_threads
    cdef bint omit, answering
    cdef atomic_int doubted, underflowed

    cdef void add_batch(self, Batch* batch, Py_ssize_t row, Py_ssize_t slab,
                        double* records) noexcept nogil:
        """Read and add the rows from `row`."""

    cdef void answer_groups(self, Py_ssize_t slab, Py_ssize_t group, int count,
                            int thread) noexcept nogil:
        """Answer for at most LANES groups."""

    cdef inline double* records_of(self, Py_ssize_t slab, Py_ssize_t copy) noexcept nogil:
        """Copies are numbered through all the parts."""
        cdef Py_ssize_t part = slab * self.parts + copy // self.copies
        return self.records + part * self.part_size + self.record * (
            copy % self.copies * (self.groups + 1) + 1)

    cdef void work(self, Task task) noexcept nogil:
        cdef Py_ssize_t i, group, vectors = round_up(self.groups, LANES) // LANES
        for i in range(task.start, task.stop):
            if self.answering:
                group = i % vectors * LANES
                self.answer_groups(i // vectors, group, lanes_left(self.groups - group),
                                   task.thread)
            else:
                self.add_part(&self.batches[task.thread], i // self.parts, i % self.parts)

    cdef void add_part(self, Batch* batch, Py_ssize_t slab, Py_ssize_t part) noexcept nogil:
        cdef Py_ssize_t i, row = part * self.part_rows, stop = min(row + self.part_rows, self.rows)
        cdef Py_ssize_t record = self.record, copy = (self.groups + 1) * record
        cdef Py_ssize_t turn = self.copies - 1
        cdef double* records = self.records_of(slab, part * self.copies)
        cdef const int32_t* codes
        cdef Py_ssize_t* places = batch.places
        memset(records - record, 0, self.copies * copy * sizeof(double))
        if fetestexcept(FE_UNDERFLOW):
            feclearexcept(FE_UNDERFLOW)
        while row < stop:
            batch.rows = min(stop - row, SCATTER_PANEL // self.width or 1, <Py_ssize_t>RUN)
            batch.rounded, codes = False, self.codes + row
            memset(places + batch.rows, 0, 16 * sizeof(Py_ssize_t))
            for i in range(min(batch.rows + 16, stop - row)):
                places[i] = codes[i] * record + ((row + i) & turn) * copy
            self.add_batch(batch, row, slab, records)
            row += batch.rows
        if fetestexcept(FE_UNDERFLOW):  # then a sum of squares may be 0 without being so
            atomic_store(&self.underflowed, True)

    cdef void read_input(self, Batch* batch, int input, Table table, Py_ssize_t row,
                         Py_ssize_t column, Py_ssize_t columns, Py_ssize_t width) noexcept nogil:
        cdef Py_ssize_t j
        cdef bint rounded = False
        batch.values[input] = batch.panels[input]
        if width == 1:
            batch.values[input] = column_values(block_of(table, column), row, batch.rows, column,
                                                batch.panels[input], &rounded)
        else:
            rounded = read_rounded(table, row, batch.rows, column, columns, self.none,
                                   batch.panels[input], width)
        if not rounded or input == 2:
            return
        for j in range(0 if batch.rounded else 2):
            memset(batch.errors[j], 0, batch.rows * width * sizeof(double))
        batch.rounded = True
        for j in range(columns):
            add_rounding(table, row, batch.rows, column + j, 1, batch.errors[input] + j, width)

    cdef void doubt(self, mask lanes, Py_ssize_t first, int count) noexcept nogil:
        cdef int k
        for k in range(count if any_lane(lanes) else 0):
            if has_lane(lanes, k):
                self.doubts[first + k] = True
                atomic_store(&self.doubted, True)

    cdef Py_ssize_t plan(self, codes, Py_ssize_t slabs, double cost) except -1:
        """Given the cost of a row of one slab, set memory aside. Return the slabs that it holds."""
        cdef Py_ssize_t i, k, per_group = self.rows // (self.groups + 1)
        self.codes, self.arena = code_data(codes, self.rows), Arena()
        # Each part has a record for every group, so it must be long to be worth them.
        self.parts = min((self.rows - 1) // task_length(self.rows, cost, 4 * RUN) + 1,
                         max(per_group // 128, 2 if per_group >= (3 if slabs == 1 else 32) else 1),
                         <Py_ssize_t>MOST_PARTS, 4 * MOST_PARTS // slabs)
        self.parts = self.parts - self.parts % 2 or 1
        self.part_rows = round_up((self.rows + self.parts - 1) // self.parts, 16)
        self.copies = 4 if per_group >= 100 * self.parts and self.often_repeats() else 1
        self.part_size = round_up(self.copies * (self.groups + 1) * self.record, 8) + GAP
        cdef Py_ssize_t size = self.parts * self.part_size
        slabs = min(slabs, max(2 * CACHED_RECORDS // size, 2 // self.parts, 1))
        if slabs * size <= CACHED_RECORDS:
            self.records = self.arena.take(slabs * size)
        else:
            self.memory = empty(slabs * size + 8)  # NumPy asks for huge pages
            self.records = next_line(doubles(self.memory, 0))
        self.most_threads = thread_count() if self.rows * cost * slabs > SHORTEST_TASK else 1
        self.doubts = <unsigned char*>self.arena.zeros(self.answer.size // 8 + 1)
        self.batches = <Batch*>self.arena.array(self.most_threads, sizeof(Batch))
        size = round_up(min(self.rows, <Py_ssize_t>RUN) * self.width, 8)
        size = min(size, max(self.width, <Py_ssize_t>SCATTER_PANEL))
        cdef double* panels
        for k in range(self.most_threads):
            panels = self.arena.take(5 * size + GAP)
            for i in range(3):
                self.batches[k].panels[i] = panels + i * size
            for i in range(2):
                self.batches[k].errors[i] = panels + (3 + i) * size
        self.none = no_shift_for(self.width, self.arena)
        return slabs

    cdef bint often_repeats(self) noexcept:
        """Whether a row often has the group of one just before it: few, skewed or sorted keys."""
        cdef Py_ssize_t k, row, repeats = 0
        for k in range(32):
            row = k * (self.rows - 3) // 32
            repeats += self.codes[row] in (self.codes[row + 1], self.codes[row + 2])
        return repeats >= 5

    cdef int run_slabs(self, Py_ssize_t slabs, double cost, double answer_cost) except -1:
        """`answer_cost` is that of one copy of LANES groups."""
        self.run_phase(False, slabs * self.parts, cost * self.part_rows)
        self.run_phase(True, slabs * (round_up(self.groups, LANES) // LANES),
                       answer_cost * (self.parts * self.copies + 1))

    cdef int run_phase(self, bint answering, Py_ssize_t size, double cost) except -1:
        self.cut(size, cost, task_length(size, cost, 1))
        self.answering, self.threads = answering, min(self.threads, self.most_threads)
        self.run()

    cdef object doubtful(self):
        """Which answers must be redone, or None if none."""
        if not atomic_load(&self.doubted):
            return None
        cdef np.npy_intp size = self.answer.size
        return view_of(self.arena, self.doubts, 1, &size, UINT8, np.NPY_ARRAY_CARRAY).astype(bool)

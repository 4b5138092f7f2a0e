# The p × p co-moments: how their pass is shared among tasks, and what is read from it.

@cython.final
cdef class Products(BlockSums):
    """Sums of products about a fixed centre, from one pass over a table's rows."""
    cdef object centres, values
    cdef Arena arena
    cdef Tally total
    cdef Tally* tallies  # one per slot, or none if the tasks share the total by its columns
    cdef double* lost  # what adding up the tallies has rounded away
    cdef Pass* passes  # one per thread
    cdef Py_ssize_t row, stop  # the rows in hand, while the tasks share the columns

    def __cinit__(self, Table table not None, Table weights, bint omit, shift, derive=None,
                  Py_ssize_t derived=0, bint pairwise=False, int power=1, bint single=False):
        cdef Py_ssize_t n = table.rows, p = table.columns
        self.table, self.row_weights, self.omit, self.pairwise = table, weights, omit, pairwise
        self.centres, self.shift, self.power, self.single = shift, shift_in(shift, p), power, single
        self.padded = round_up(p, LANES)
        self.first_kept = self.padded if pairwise or derived else 0
        self.columns = 3 * self.padded if pairwise else self.padded + derived if derived else p
        if derived:
            self.derive = doubles(derive, p * round_up(derived, PADDING))
        self.width = panel_width(round_up(self.columns - self.first_kept, FLOAT_LANES))
        self.cells, self.arena = round_up(self.columns, LANES) * self.width, Arena()
        self.values = new_array(1, <np.npy_intp*>&self.cells)
        self.total.products = doubles(self.values, self.cells)
        self.total.powers = <Powers*>self.arena.zeros(3 * round_up(self.columns, LANES))
        cdef Py_ssize_t kept = derived or (3 * p if pairwise else p)
        cdef double cost = p + 12 + p * (4 * p if pairwise else 2 * derived or p / 2.0) / 5.0
        cdef Py_ssize_t longest = round_up(<Py_ssize_t>(2**30 / cost) + 1, 256)
        if dots_are_faster(p) and n >= 96 and not (derived or pairwise or single):
            self.by_dots, cost = True, 2 + 1.5 * p + p * p / 10.0
        if kept <= 64 or (kept <= 1024 and n >= kept * max(kept // 16, 8)):
            # Each task has its own matrix, so give it enough rows to be worth one.
            self.share_rows(cost, task_length(n, cost, min(16 * kept, n // 2 or 1, longest)))
        else:
            self.share_columns(cost, min(longest, n))

    cdef int share_rows(self, double cost, Py_ssize_t rows) except -1:
        self.cut(self.table.rows, cost, rows, 16 if self.cells < 2**13 else 2)
        cdef Arena scratch = self.prepare(min(rows, self.table.rows), True)
        cdef Py_ssize_t slot, powers = 3 * round_up(self.columns, LANES)
        if rows < self.table.rows:
            self.tallies = <Tally*>scratch.array(self.slots, sizeof(Tally))
            self.lost = scratch.zeros(self.cells)
            fill_with(0, self.total.products, self.cells)
            for slot in range(self.slots):
                scratch.leave_gap()
                self.tallies[slot].products = scratch.take(self.cells + powers)
                self.tallies[slot].powers = <Powers*>(self.tallies[slot].products + self.cells)
        self.row, self.stop = 0, self.table.rows
        self.run()

    cdef int share_columns(self, double cost, Py_ssize_t rows) except -1:
        """No sum depends on how the columns are shared, so each thread can take one part."""
        cdef int parts = min(thread_count(), self.columns // 32 + 1) if (
            cost * rows > 4 * SHORTEST_TASK) else 1
        self.cut(parts, cost * self.table.rows / parts, 1)
        cdef Arena scratch = self.prepare(rows, False)
        self.stop = 0
        while self.stop < self.table.rows:
            self.row, self.stop = self.stop, min(self.stop + rows, self.table.rows)
            self.run()
        del scratch

    cdef Arena prepare(self, Py_ssize_t rows, bint every_column):
        """Working memory for tasks of so many rows."""
        cdef Arena arena = Arena()
        self.passes = <Pass*>arena.array(self.threads, sizeof(Pass))
        for thread in range(self.threads):
            self.passes[thread] = (self.dots_pass(arena, rows) if self.by_dots else
                                   self.tiles_pass(arena, rows, every_column))
        return arena

    cdef void work(self, Task task) noexcept nogil:
        cdef Pass job = self.passes[task.thread]
        cdef Tally* tally = &self.total
        cdef Py_ssize_t row = self.row, stop = self.stop
        job.left, job.right = self.first_kept, self.columns
        if self.tallies:
            tally, row, stop = &self.tallies[task.slot], task.start, task.stop
            tally.weights = no_sums().weights
            memset(tally.products, 0, (self.cells + 3 * round_up(self.columns, LANES)) * 8)
        else:
            job.left, job.right = self.boundary(task.start), self.boundary(task.stop)
        if not self.tallies and row == 0:
            self.clear(job.left, job.right)
        job.weights = no_sums().weights if job.roots else unit_weights(splat(stop - row))
        if self.by_dots:
            self.sum_dots(&job, row, stop, tally)
        else:
            self.sum_tiles(&job, row, stop, tally)
        if job.right == self.columns:
            add_weights(&tally.weights, pooled_weights(job.weights) if job.roots else job.weights)

    cdef void clear(self, Py_ssize_t left, Py_ssize_t right) noexcept nogil:
        """Zero what the tiles will add to in these columns. Memory from `zeros` would be read
        first, and so be faulted in twice."""
        cdef Py_ssize_t i, start, stop = min(round_up(right - self.first_kept, PADDING), self.width)
        for i in range(round_up(right, LANES)):
            start = max(i, left) - self.first_kept
            start -= start % PADDING
            fill_with(0, self.total.products + i * self.width + start, stop - start)

    cdef int gather(self, int slot, bint is_first) except -1:
        cdef Py_ssize_t i
        cdef vec part, error
        if self.tallies:
            add_weights(&self.total.weights, self.tallies[slot].weights)
            for i in range(round_up(self.columns, LANES) // LANES):
                add_powers(&self.total.powers[i], self.tallies[slot].powers[i])
            for i in range(self.cells // LANES):
                part = (<vec*>self.tallies[slot].products)[i] + (<vec*>self.lost)[i]
                error = sum_error((<vec*>self.total.products)[i], part)
                (<vec*>self.lost)[i] = keep(is_number(error), error)
                (<vec*>self.total.products)[i] += part

    cdef Py_ssize_t boundary(self, Py_ssize_t part) noexcept nogil:
        """The first column of a part. Parts hold about equal areas of the triangle."""
        if part == self.size:
            return self.columns
        cdef double first = self.first_kept, area = self.columns * self.columns - first * first
        cdef double column = sqrt(first * first + area * part / self.size)
        return self.first_kept + <Py_ssize_t>(column - first) // PADDING * PADDING

    def totals(self):
        """The count, weight and divisor of the rows."""
        return (<Py_ssize_t>lane(self.total.weights.count, 0), lane(self.total.weights.total, 0),
                lane(divisor_of(self.total.weights), 0))

    def uncentred(self):
        """The products as they were summed, as a full matrix that takes the place of `values`."""
        fill_in(self.total.products, self.width, self.columns)
        return square_in(self.values, self.columns)

    def with_derived(self):
        """The co-moments of the table's columns with the derived ones, and of those."""
        cdef Py_ssize_t i, j, at, p = self.table.columns, k = self.columns - self.padded
        result = empty((p + k, k))
        cdef double* out = doubles(result, (p + k) * k)
        cdef double* sums = self.arena.take(self.columns + LANES)
        for j from 0 <= j < self.columns by LANES:
            store(sums + j, self.total.powers[j // LANES].first)
        cdef double weight = lane(self.total.weights.total, 0)
        for i in range(p + k):
            at = i if i < p else self.padded + i - p
            for j in range(k):
                out[i * k + j] = out[(p + j) * k + i - p] if j < i - p else (
                    self.total.products[at * self.width + j]
                    - sums[at] * (sums[self.padded + j] / weight))
        return result[:p], result[p:]

    def settle(self, bint last):
        """The means, as a shift, and the upper triangle of the centred co-moments, which takes the
        place of `values`.

        Unless `last`, return None if the sums lost digits, and improve the shift for another pass.
        """
        cdef Py_ssize_t j, p = self.columns
        means = empty((3, p))
        cdef Shift shift = self.shift, mean = shift_in(means, p)
        cdef double* deviations = self.arena.take(2 * self.padded)
        cdef double* sums = deviations + self.padded
        cdef bint again = False
        cdef Centre centre
        cdef Powers powers
        cdef vec deviation
        cdef int k, count
        for j from 0 <= j < p by LANES:
            count, powers = lanes_left(p - j), self.total.powers[j // LANES]
            for k in range(count):
                (<double*>&powers.second)[k] = self.total.products[(j + k) * (self.width + 1)]
            centre = load_centre(shift, j, count)
            deviation = ratio_or_zero(powers.first, self.total.weights.total)
            store_centre(mean, j, mean_from(centre, deviation), count)
            store(sums + j, or_nan(is_finite(deviation), powers.first))
            store(deviations + j, or_nan(is_finite(deviation), deviation))
            again |= any_lane(recentre(&centre, powers, self.total.weights.total, 0.9))
            store_centre(shift, j, centre, count)
        if again and not last:
            return None
        with nogil:
            close_up_upper(self.total.products, self.width, p, sums, deviations)
        return means, square_in(self.values, p)

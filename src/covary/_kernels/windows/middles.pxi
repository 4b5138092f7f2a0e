# The sums of each run's middle, from those of the runs before it: a queue made of two stacks.

cdef enum:
    COLUMNS_TOGETHER = 16  # that take turns, since they may share their cache lines


cdef struct Queue:
    # A column's latest runs. Each one before `flip` has the sums from it up to that run, and each
    # later one has its own.
    Partial since_flip
    Partial* runs  # one in each lane
    Py_ssize_t ring, flip  # a run's place is its number & `ring`
    Py_ssize_t gaps_stop, extremes_stop  # the latest runs that had such values end at these rows


cdef inline Queue* queue_of(Queue* queues, size_t column) noexcept nogil:
    return queues + column % COLUMNS_TOGETHER


cdef inline Partial* from_lane(const Partial* sums, Py_ssize_t k) noexcept nogil:
    """The same sums, as if lane k were the first."""
    return <Partial*>(<const double*>sums + k)


cdef inline Partial* queued(const Queue* queue, Py_ssize_t number) noexcept nogil:
    return from_lane(queue.runs + (number & queue.ring) // LANES, number & queue.ring & (LANES - 1))


cdef inline void flip(Queue* queue, const Lane* run, Mode mode) noexcept nogil:
    cdef Partial earlier = no_rows(), suffix = no_rows()
    cdef Py_ssize_t number
    for number in range(run.number - 1, run.oldest - 1, -1):
        copy_sums(&earlier, queued(queue, number), mode, FIRST_TO_EVERY_LANE, NULL)
        join(&suffix, &earlier)
        copy_sums(queued(queue, number), &suffix, mode, FIRST_LANE, NULL)
    queue.flip, queue.since_flip = run.number, no_rows()


cdef inline void find_middles(const Tile* tile, Queue* queues, const Partial* totals, vec rates,
                              Mode mode, Partial* out) noexcept nogil:
    """Queue the runs, given their sums and how much they fade earlier ones."""
    cdef Partial runs, before_flip, since_flip, sums = no_rows(), more = no_rows()
    cdef const Lane* run
    cdef Queue* queue
    cdef int k
    mode.counted = True
    copy_sums(&runs, totals, mode, EVERY_LANE, NULL)
    copy_sums(&before_flip, &sums, mode, EVERY_LANE, NULL)
    copy_sums(&since_flip, &sums, mode, EVERY_LANE, NULL)
    for k in range(tile.count):
        run = &tile.lanes[k]
        queue = queue_of(queues, run.column)
        copy_sums(&more, from_lane(&runs, k), mode, FIRST_TO_EVERY_LANE, NULL)
        if not mode.fading:
            if run.oldest > queue.flip:
                flip(queue, run, mode)
            if run.oldest < queue.flip:
                copy_sums(&sums, queued(queue, run.oldest), mode, FIRST_TO_EVERY_LANE, NULL)
                copy_sums(from_lane(&before_flip, k), &sums, mode, FIRST_LANE, NULL)
            copy_sums(queued(queue, run.number), &more, mode, FIRST_LANE, NULL)
        copy_sums(&sums, &queue.since_flip, mode, EVERY_LANE, NULL)
        copy_sums(from_lane(&since_flip, k), &sums, mode, FIRST_LANE, NULL)
        if mode.fading:
            fade_sums(&sums, splat(lane(rates, k)))
        join(&sums, &more)
        copy_sums(&queue.since_flip, &sums, mode, EVERY_LANE, NULL)
    copy_sums(&sums, &since_flip, mode, EVERY_LANE, NULL)
    copy_sums(&more, &before_flip, mode, EVERY_LANE, NULL)
    join(&sums, &more)
    copy_sums(out, &sums, mode, EVERY_LANE, NULL)

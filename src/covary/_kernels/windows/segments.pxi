# The answers for a tile, at a cost per row that does not grow with the windows' length.
#
# Each window is a suffix of the tail, the middle, and a prefix of the run (van Herk; Gil and
# Werman). Short windows have no middle, and a run is then several segments, each the next's tail.


cdef struct Scanner:
    # What a thread needs to answer for a tile.
    Tile tile
    Queue queues[COLUMNS_TOGETHER]
    Py_ssize_t* firsts  # the latest runs' first rows, in a ring like theirs
    Partial middles
    Partial* suffixes
    Options options
    Reach reach
    Statistic statistic
    double ddof, min_count
    Py_ssize_t segment  # rows
    Py_ssize_t first_step, stop_step  # of the segments in hand
    # The next tile's rows and this one's answers are fetched while the arithmetic goes on.
    const double* soon_x
    const double* soon_y
    const double* soon_out
    Py_ssize_t field_size


cdef enum Stage:
    MIDDLES, ANSWERS


cdef inline void sum_middles(Scanner* scanner, Mode mode) noexcept nogil:
    cdef const Tile* tile = &scanner.tile
    cdef const double* rows = tile.panels + tile.tail * LANES
    cdef Options options = scanner.options
    cdef Partial totals = no_rows()
    cdef vec rates = splat(1), left = tile.lengths
    cdef Py_ssize_t i
    if not mode.counted:
        start_at_row(&totals, load(rows), load(rows + YS))
    for i in range(tile.steps):  # only a column's last run is short if they fade
        rates *= take_row(&totals, rows + i * LANES, positive(splat(1) if mode.fading else left),
                          &options, mode)
        left -= 1
    find_middles(tile, scanner.queues, &totals, rates, mode, &scanner.middles)


cdef inline void sum_suffixes(Scanner* scanner, Py_ssize_t segment, const Partial* prefix,
                              Mode mode) noexcept nogil:
    """Store the sums from each row of a segment's tail on. Uncounted, they take its origins."""
    cdef Py_ssize_t i, tail = scanner.tile.tail
    cdef const double* rows = scanner.tile.panels + segment * LANES
    cdef Options options = scanner.options
    cdef Partial* suffixes = scanner.suffixes
    cdef Partial suffix = no_rows()
    cdef vec left = splat(segment) + scanner.tile.tail_lengths
    if not mode.counted:
        suffix.x.origin, suffix.y.origin = prefix.x.origin, prefix.y.origin
    copy_sums(suffixes + tail, &suffix, mode, EVERY_LANE, NULL)
    for i in range(tail - 1, -1, -1):
        take_row(&suffix, rows + i * LANES, positive(left), &options, mode)
        copy_sums(suffixes + i, &suffix, mode, EVERY_LANE, NULL)
        left -= 1


cdef inline void find_starts(const Tile* tile, const Py_ssize_t* starts, Py_ssize_t step,
                             Py_ssize_t* places) noexcept nogil:
    """Where each lane finds the suffix for that step."""
    cdef const Lane* run
    cdef Py_ssize_t k, place
    for k in range(LANES):
        run = &tile.lanes[k]
        place = starts[run.first + step] - run.middle if step < run.wanted else 0
        places[k] = k + (tile.tail + place) * (sizeof(Partial) // sizeof(double))


cdef inline mask answer_segment(const Scanner* scanner, Py_ssize_t segment, Partial prefix,
                                bint has_tail, bint timed, Mode mode) noexcept nogil:
    """Put the answers in the panels, in place of rows that are done with. Return the lanes that
    may have lost digits."""
    cdef const Tile* tile = &scanner.tile
    cdef double* out = tile.panels + segment * LANES
    cdef const double* rows = out + tile.tail * LANES
    cdef const Partial* suffixes = scanner.suffixes
    cdef const double* soon_x = scanner.soon_x + segment * LANES
    cdef const double* soon_y = scanner.soon_y + segment * LANES
    cdef const double* soon_out = scanner.soon_out + segment * LANES
    cdef Py_ssize_t field_size = scanner.field_size
    cdef Options options = scanner.options
    cdef double ddof = scanner.ddof, min_count = scanner.min_count
    cdef vec full = splat(scanner.reach.rows), left = tile.lengths - splat(segment)
    cdef vec fields[SUMMARY_FIELDS]
    cdef mask doubtful, lost = positive(zero())
    cdef Partial window, suffix = no_rows()
    cdef Py_ssize_t places[LANES]
    cdef Summary summary
    cdef Py_ssize_t i, f
    for i in range(min(scanner.segment, tile.steps - segment)):
        prefetch(soon_x + i * LANES)
        if is_paired(mode):
            prefetch(soon_y + i * LANES)
        take_row(&prefix, rows + i * LANES, positive(splat(1)), &options, mode)
        window = prefix
        if timed:
            find_starts(tile, scanner.reach.starts, i, places)
            copy_sums(&suffix, suffixes, mode, GATHERED_LANES, places)
        elif has_tail:
            copy_sums(&suffix, suffixes + i, mode, EVERY_LANE, NULL)
        if has_tail:
            add_suffix(&window, &suffix, mode)
        if has_tail and not mode.counted:
            window.weight = full
        doubtful = summarise_window(&window, mode, &summary)
        lost |= doubtful & positive(left) if mode.statistic >= LINE else doubtful
        left -= 1
        evaluate(&summary, mode.statistic, ddof, min_count, fields)
        for f in range(field_count(mode.statistic)):
            prefetch(soon_out + f * field_size + i * LANES)
            store(out + f * PANEL + i * LANES, fields[f])
    return lost


cdef inline mask answer_segments(Scanner* scanner, Mode mode) noexcept nogil:
    cdef const Tile* tile = &scanner.tile
    cdef const double* rows = tile.panels + tile.tail * LANES
    cdef Partial prefix = no_rows()
    cdef mask lost = positive(zero())
    cdef Py_ssize_t segment = scanner.first_step
    while segment < scanner.stop_step:
        copy_sums(&prefix, &scanner.middles, Mode(mode.statistic, True, mode.fading, mode.general),
                  EVERY_LANE, NULL)
        if not mode.counted:
            start_at_row(&prefix, load(rows + segment * LANES), load(rows + segment * LANES + YS))
        if mode.fading or (not tile.tail and tile.steps <= scanner.segment):
            return answer_segment(scanner, 0, prefix, False, False, mode)
        sum_suffixes(scanner, segment, &prefix, mode)
        if mode.counted and scanner.reach.starts:
            return answer_segment(scanner, 0, prefix, True, True, mode)
        lost |= answer_segment(scanner, segment, prefix, True, False, mode)
        segment += scanner.segment
    return lost


cdef inline mask scan_as(Scanner* scanner, Stage stage, Mode mode) noexcept nogil:
    if stage == ANSWERS:
        return answer_segments(scanner, mode)
    sum_middles(scanner, mode)
    cdef const Partial* middles = &scanner.middles
    cdef mask light = less(middles.weight, lesser(middles.count, splat(1)))
    return light | has_faded(middles, mode) if mode.fading else positive(zero())


cdef inline mask scan_any(Scanner* scanner, Stage stage, bint counted, bint fading,
                          bint general) noexcept nogil:
    if scanner.statistic == MEAN:
        return scan_as(scanner, stage, Mode(MEAN, counted, fading, general))
    if scanner.statistic == VAR:
        return scan_as(scanner, stage, Mode(VAR, counted, fading, general))
    if scanner.statistic == STD:
        return scan_as(scanner, stage, Mode(STD, counted, fading, general))
    if scanner.statistic == COV:
        return scan_as(scanner, stage, Mode(COV, counted, fading, general))
    if scanner.statistic == CORR:
        return scan_as(scanner, stage, Mode(CORR, counted, fading, general))
    if scanner.statistic == LINE:
        return scan_as(scanner, stage, Mode(LINE, counted, fading, general))
    return scan_as(scanner, stage, Mode(ORTHOGONAL_LINE, counted, fading, general))


cdef mask scan(Scanner* scanner, Stage stage, bint counted, bint general) noexcept nogil:
    """Return the lanes whose answers may have lost digits, or whose middles have faded too far to
    be origins, so that the answers need the general loops."""
    cdef bint fading = scanner.reach.fading
    if general and fading:
        return scan_any(scanner, stage, True, True, True)
    if general:
        return scan_any(scanner, stage, True, False, True)
    if fading and counted:
        return scan_any(scanner, stage, True, True, False)
    if fading:
        return scan_any(scanner, stage, False, True, False)
    if counted:
        return scan_any(scanner, stage, True, False, False)
    return scan_any(scanner, stage, False, False, False)

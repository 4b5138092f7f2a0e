# Running sums along consecutive rows, a vector of rows at a time: what windows are made of.

cdef enum:
    PIECE = 1024  # rows that are scanned at a time
    SPAN = 2 * PIECE  # rows that are read at a time
    SPAN_ROOM = SPAN + 3 * LANES
    YS = SPAN_ROOM  # how far the other inputs lie after x
    WEIGHTS = 2 * SPAN_ROOM
    RATES = 3 * SPAN_ROOM
    SHORT_RUN = 256  # rows of short segments that are scanned at a time, and at most one more
    PIECE_ROOM = PIECE + SHORT_RUN + 8

cdef enum:
    # The vectors of a `Sums`. A window has its origins stored in place of the `bits`.
    COUNTS, TOTALS, PAIR_SUMS, X_FIRSTS, X_SECONDS, X_ORIGINS, Y_FIRSTS, Y_SECONDS, Y_ORIGINS, XYS


cdef struct Mode:
    # Which sums are kept. Constant flags give each case its own loop.
    bint squares, paired
    bint counted  # whether rows may be absent, so that their count has to be summed too
    bint fading
    bint general  # whether weights and rates of fading may be given row by row


cdef struct Span:
    # Consecutive rows as float64: x, y, the weights and the rates of fading.
    # Vectors may run past either end, in lanes that are ignored.
    double* values
    Py_ssize_t first, stop
    bint gaps, extreme  # whether any value is NaN, or beyond what plain sums can hold


cdef struct Source:
    vec x_origin, y_origin, rate
    bint omit, has_weights, has_rates


cdef inline bint is_weighted(Mode mode) noexcept nogil:
    return mode.fading or mode.general


cdef inline bint is_usable(const Source* source, const double* row, Mode mode) noexcept nogil:
    return row[0] == row[0] and (not mode.paired or row[YS] == row[YS]) and (
        not (mode.general and source.has_weights) or row[WEIGHTS] > 0)


cdef inline void anchor_at(Source* source, const double* row, Mode mode) noexcept nogil:
    source.x_origin, source.y_origin = splat(row[0]), splat(row[YS] if mode.paired else 0)


cdef inline void each_row(const Source* source, const double* rows, mask present, Mode mode,
                          Sums* out) noexcept nogil:
    """In each lane, the sums of one row alone."""
    cdef vec x = load(rows), y = load(rows + YS) if mode.paired else zero()
    cdef vec weight = splat(1)
    if mode.general and source.has_weights:
        weight = load(rows + WEIGHTS)
        present &= positive(weight)
    if mode.counted and source.omit:
        present &= is_number(x) & is_number(y) if mode.paired else is_number(x)
    x, y = keep(present, x - source.x_origin), keep(present, y - source.y_origin)
    weight = keep(present, weight)
    out.weights = Weights(keep(present, splat(1)), weight, zero())
    cdef vec weighted_x = weight * x if mode.general else x
    cdef vec weighted_y = weight * y if mode.general else y
    out.x = Powers(weighted_x, weighted_x * x, zero())
    out.y = Powers(weighted_y, weighted_y * y, zero())
    out.xy = weighted_x * y


cdef inline vec moved(vec v, int lanes) noexcept nogil:
    """Lanes moved up, or down if negative, with zeros behind. ±LANES spreads the last or first."""
    if lanes == LANES or lanes == -LANES:
        return splat(lane(v, LANES - 1 if lanes > 0 else 0))
    return lanes_from(zero(), v, LANES - lanes) if lanes > 0 else lanes_from(v, zero(), -lanes)


cdef inline void move_sums(const Sums* sums, int lanes, Sums* out) noexcept nogil:
    cdef int i
    for i in range(SUMS_FIELDS):
        (<vec*>out)[i] = moved((<const vec*>sums)[i], lanes)


cdef inline void add_faded(Sums* sums, const Sums* other, vec factor, Mode mode) noexcept nogil:
    """Add other rows, whose weights are first multiplied by `factor` if weights fade."""
    if not mode.fading:
        add_sums(sums, other, mode.paired)
        return
    sums.weights.count += other.weights.count
    sums.weights.pairs = muladd(other.weights.pairs, factor * factor, muladd(
        other.weights.total, factor * sums.weights.total, sums.weights.pairs))
    sums.weights.total = muladd(other.weights.total, factor, sums.weights.total)
    sums.x.first = muladd(other.x.first, factor, sums.x.first)
    sums.x.second = muladd(other.x.second, factor, sums.x.second)
    sums.y.first = muladd(other.y.first, factor, sums.y.first)
    sums.y.second = muladd(other.y.second, factor, sums.y.second)
    sums.xy = muladd(other.xy, factor, sums.xy)


cdef inline vec scan_step(Sums* sums, vec rates, int lanes, Mode mode) noexcept nogil:
    cdef Sums other
    if -LANES < lanes < LANES:
        move_sums(sums, lanes, &other)
        add_faded(sums, &other, rates, mode)
        rates *= lanes_from(splat(1), rates, LANES - max(lanes, -lanes))
    return rates


cdef inline vec scan_lanes(Sums* sums, vec rates, int direction, Mode mode) noexcept nogil:
    """Give each lane the sums of the lanes up to it or, with direction -1, from it on (Hillis and
    Steele). Return the running product of the rates."""
    rates = scan_step(sums, rates, direction, mode)
    rates = scan_step(sums, rates, 2 * direction, mode)
    return scan_step(sums, rates, 4 * direction, mode)


cdef inline void carry_on(Sums* sums, Sums* carry, vec rates, int direction,
                          Mode mode) noexcept nogil:
    """Scan the lanes on from `carry`, which then holds them all."""
    add_faded(sums, carry, scan_lanes(sums, rates, direction, mode), mode)
    move_sums(sums, direction * LANES, carry)


cdef inline bint is_kept(int field, Mode mode) noexcept nogil:
    if field == COUNTS:
        return mode.counted
    if field in (TOTALS, PAIR_SUMS):
        return is_weighted(mode) and (field == TOTALS or mode.squares)
    if field in (X_FIRSTS, X_SECONDS):
        return field == X_FIRSTS or mode.squares
    return mode.paired and field in (Y_FIRSTS, Y_SECONDS, XYS)


cdef inline void put_sums(const Sums* sums, double* out, Py_ssize_t step, Mode mode) noexcept nogil:
    cdef int i
    for i in range(SUMS_FIELDS):
        if is_kept(i, mode):
            store(out + i * step, (<const vec*>sums)[i])


cdef inline void get_sums(const double* stored, Py_ssize_t step, const Py_ssize_t* places,
                          Mode mode, Sums* out) noexcept nogil:
    """Neighbouring entries of each field, or those at `places`."""
    cdef int i
    for i in range(SUMS_FIELDS):
        (<vec*>out)[i] = (zero() if not is_kept(i, mode) else load(stored + i * step)
                          if places == NULL else gathered(stored + i * step, places))


cdef inline void pick_lane(const Sums* sums, int k, Mode mode, Sums* out) noexcept nogil:
    cdef double stored[SUMS_FIELDS * LANES]
    cdef int i
    put_sums(sums, stored, LANES, mode)
    for i in range(SUMS_FIELDS):
        (<vec*>out)[i] = splat(stored[i * LANES + k]) if is_kept(i, mode) else zero()


cdef inline vec power(vec base, Py_ssize_t exponent) noexcept nogil:
    cdef vec product = splat(1)
    while exponent:
        product = product * base if exponent & 1 else product
        base, exponent = base * base, exponent >> 1
    return product


cdef inline void add_all_rows(const Source* source, const double* rows, Py_ssize_t count, Mode mode,
                              Sums* sums) noexcept nogil:
    """Add rows to sums that are the same in every lane. Any rate of fading must be constant."""
    cdef Py_ssize_t i = count - round_up(count, LANES)
    cdef Sums lanes = no_sums(), row
    cdef vec rate = power(source.rate, LANES)
    while i < count:
        each_row(source, rows + i, less(splat(-1.0 - i), lane_numbers()), mode, &row)
        add_faded(&row, &lanes, rate, mode)
        lanes, i = row, i + LANES
    scan_lanes(&lanes, source.rate, 1, mode)
    move_sums(&lanes, LANES, &row)
    add_faded(&row, sums, power(source.rate, count if mode.fading else 0), mode)
    pick_lane(&row, 0, mode, sums)


cdef inline void scan_suffixes(const Source* source, const double* rows, Py_ssize_t count,
                               const Sums* later, Mode mode, double* out) noexcept nogil:
    """Store, for each i up to `count`, the sums of the rows from i on and of the later ones."""
    cdef Py_ssize_t i = count // LANES * LANES
    cdef mask present = less(lane_numbers(), splat(count - i))
    cdef Sums sums, carry = later[0]
    while i >= 0:
        each_row(source, rows + i, present, mode, &sums)
        carry_on(&sums, &carry, splat(1), -1, mode)
        put_sums(&sums, out + i, PIECE_ROOM, mode)
        i, present = i - LANES, is_number(zero())


cdef inline void put_window(const Sums* sums, const Source* source, double* out,
                            Mode mode) noexcept nogil:
    put_sums(sums, out, PIECE_ROOM, mode)
    if mode.paired or mode.general or not mode.squares:  # a variance needs no origin
        store(out + X_ORIGINS * PIECE_ROOM, source.x_origin)
    if mode.paired:
        store(out + Y_ORIGINS * PIECE_ROOM, source.y_origin)


cdef inline void scan_prefixes(const Source* source, const double* rows, Py_ssize_t count,
                               const Sums* earlier, const double* suffixes,
                               const Py_ssize_t* starts, Mode mode,
                               double* out, Sums* prefix) noexcept nogil:
    """Store each row's window: the rows up to it, and either the earlier ones or a suffix, which
    is the next or that of its start. The last vector of prefixes is left in `prefix`."""
    cdef Py_ssize_t i, k
    cdef Py_ssize_t places[LANES]
    cdef vec rates = source.rate
    cdef Sums window, carry = earlier[0] if mode.fading else no_sums()
    prefix[0] = carry
    for i from 0 <= i < count by LANES:
        each_row(source, rows + i, is_number(zero()), mode, prefix)
        if mode.fading and mode.general and source.has_rates:
            rates = load(rows + i + RATES)
        carry_on(prefix, &carry, rates, 1, mode)
        window = prefix[0] if mode.fading else earlier[0]
        if not mode.fading:
            if starts:
                for k in range(LANES):
                    places[k] = starts[min(i + k, count - 1)] - starts[0]
                get_sums(suffixes, PIECE_ROOM, places, mode, &window)
            elif suffixes:
                get_sums(suffixes + i, PIECE_ROOM, NULL, mode, &window)
            add_sums(&window, prefix, mode.paired)
        put_window(&window, source, out + i, mode)


cdef inline void sum_directly(Source* source, const double* rows, Py_ssize_t count, Mode mode,
                              Sums* out) noexcept nogil:
    """The sums of a few rows that end at each of these, about the last usable one."""
    cdef mask wanted = is_number(zero())
    cdef Py_ssize_t i
    cdef Sums row
    source.x_origin = load(rows)
    source.y_origin = load(rows + YS) if mode.paired else zero()
    for i in range(count if mode.counted else 0):
        source.x_origin = choose(wanted, load(rows - i), source.x_origin)
        if mode.paired:
            source.y_origin = choose(wanted, load(rows - i + YS), source.y_origin)
        each_row(source, rows - i, wanted, mode, &row)
        wanted &= equal(row.weights.count, zero())
        if not any_lane(wanted):
            break
    out[0] = no_sums()
    for i in range(not mode.counted, count):
        each_row(source, rows - i, is_number(zero()), mode, &row)
        add_sums(out, &row, mode.paired)


cdef inline void move_origins(Sums* sums, Source* source, vec x_origin,
                              vec y_origin) noexcept nogil:
    cdef vec dx = x_origin - source.x_origin, dy = y_origin - source.y_origin
    cdef vec x_first = muladd(-dx, sums.weights.total, sums.x.first)
    cdef vec y_first = muladd(-dy, sums.weights.total, sums.y.first)
    sums.xy -= muladd(dx, sums.y.first, dy * x_first)
    sums.x = Powers(x_first, muladd(-dx, sums.x.first + x_first, sums.x.second), zero())
    sums.y = Powers(y_first, muladd(-dy, sums.y.first + y_first, sums.y.second), zero())
    source.x_origin, source.y_origin = x_origin, y_origin


cdef inline mask cancels(Powers sums, vec weight, Mode mode) noexcept nogil:
    cdef mask lost = less(sums.second * 0.9999, sums.first * (sums.first / weight))
    return lost | has_faded(sums.second) if mode.fading else lost


cdef inline mask has_faded(vec value) noexcept nogil:
    return positive(value) & less(value, splat(1e-250))


cdef inline mask summarise_window(const double* stored, vec rows, bint for_line, Mode mode,
                                  Summary* out) noexcept nogil:
    """Summarise windows of so many rows. Return the lanes that may have lost digits."""
    cdef mask lost = positive(zero())
    cdef Centre x = no_centre(), y = no_centre()
    cdef Sums sums
    get_sums(stored, PIECE_ROOM, NULL, mode, &sums)
    x.origin = load(stored + X_ORIGINS * PIECE_ROOM)
    y.origin = load(stored + Y_ORIGINS * PIECE_ROOM)
    if not mode.counted:
        sums.weights.count = rows
    if not is_weighted(mode):
        sums.weights.total = sums.weights.count
    summarise(&sums, x, y, mode.paired, out)
    if not mode.paired:  # only a line needs the whole mean in its origin
        out.x = Centre(splat(1), x.origin, sums.x.first / out.weight)
        out.xx = centred_squares(sums.x, out.x.offset)
    if not is_weighted(mode):
        out.divisor = out.count - 1
    if mode.squares:
        lost = cancels(sums.x, out.weight, mode)
    if mode.paired:
        lost |= cancels(sums.y, out.weight, mode)
    if mode.paired and for_line:
        lost |= less(out.residual, sums.y.second * 1e-8) & less(splat(2), out.count)
    if mode.fading and mode.counted:
        lost |= (positive(out.count) & less(out.weight, splat(1e-100))) | (
            has_faded(sums.weights.pairs) if mode.squares else lost)
    return lost


cdef void read_span(Table table, Py_ssize_t column, Span* span, int place) noexcept nogil:
    cdef Py_ssize_t i, rows = span.stop - span.first
    cdef double* out = span.values + place
    cdef const Block* block = block_of(table, column)
    cdef const double* values = column_values(block, span.first, rows, column, out, &span.extreme)
    if place == RATES or INT8 <= block.chunks.kind <= UINT64 and block.chunk_count == 1:
        if values != out:
            memcpy(out, values, rows * sizeof(double))
        return
    # Sizes are ordered as their bits are, so the sign of a difference compares them.
    cdef words size, nan, gaps = splat_word(0), extreme = gaps
    cdef vec x
    for i from 0 <= i < rows by LANES:
        prefetch(<const char*>(values + i) + READ_AHEAD)
        x = load(values + i) if rows - i >= LANES else load_first(values + i, rows - i)
        store(out + i, x)
        size = to_bits(magnitude(x))
        nan = to_bits(splat(INFINITY)) - size
        gaps |= nan
        extreme |= (to_bits(splat(1e77)) - size) & ~nan | (size - to_bits(splat(1e-77))) & -size
    span.gaps |= any_negative(gaps)
    span.extreme |= any_negative(extreme)

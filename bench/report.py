"""The benchmarks' timings as Markdown tables of speed-ups, and as a chart."""

from collections import defaultdict

from machine import describe, duration, limits
from workloads import CORE, LOOPS

OURS = ("covary", "covary after BLAS", "compiled per-row loop", "Python loop")


def by_workload(timings):
    """For each workload, the times of the right answers and of the wrong ones."""
    times, wrong = defaultdict(dict), defaultdict(dict)
    for workload, contestant, seconds, right in timings:
        if right:
            times[workload][contestant] = seconds
        else:
            wrong[workload][contestant] = seconds
    return [(w, times[w], wrong[w]) for w in times if "covary" in times[w]]


def fastest(times, among=()):
    peers = [name for name in times if name not in OURS and (not among or name in among)]
    return min(peers, key=times.get, default=None)


def ratio(value):
    return f"{value:,.0f}×" if value >= 20 else f"{value:.1f}×"


def verdict(value, target):
    return f"{target:,g}× {'met' if value >= target else 'MISSED'}" if target else ""


def share_of_limit(workload, seconds):
    """Of the time to read the input or to form its products, whichever is longer."""
    case, (bandwidth, peak) = workload.case, limits()
    paired = workload.operation in ("fit_line", "regress", "gradient_descent")
    columns = case.columns + paired
    passes = 3 if workload.operation.startswith("center") else 1  # it reads twice, and writes
    products = case.rows * columns**2 if workload.operation in ("cov", "regress", "pca") else 0
    reading = passes * 8 * case.rows * columns / bandwidth
    return f"{max(reading, products / peak) / seconds:.0%}" if case.rows > 10**5 else "in cache"


def loop_rows(workload, times):
    for name, target in (("covary", workload.loop_target), ("compiled per-row loop", 1000)):
        if name in times and {"Python loop", "NumPy"} <= times.keys():
            gain = times["Python loop"] / times[name]
            yield [
                f"{workload}{'' if name == 'covary' else ', ' + name}",
                *(duration(times[key]) for key in ("Python loop", "NumPy", name)),
                ratio(gain),
                verdict(gain, workload.loop_target and target),
            ]


def peer_row(workload, times, wrong):
    ours, peer = times["covary"], fastest(times)
    # A target that names its peer holds against that peer, right or wrong.
    held_to = times | wrong if workload.against else times
    named = fastest(held_to, workload.against)
    target = verdict(held_to[named] / ours, workload.target) if named else ""
    if named and named != peer:
        target += f" ({ratio(held_to[named] / ours)} {named})"
    row = [
        str(workload),
        duration(ours),
        (f"{peer} {duration(times[peer])}" if peer else "none")
        + (f" (wrong: {', '.join(wrong)})" if wrong else ""),
        ratio(times[peer] / ours) if peer else "",
        target,
    ]
    if workload.section == CORE:
        after = times.get("covary after BLAS")
        row += [share_of_limit(workload, ours), duration(after) if after else ""]
    return row


def markdown(header, rows):
    widths = [max(map(len, column)) for column in zip(header, *rows)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def tables(timings):
    sections = defaultdict(list)
    for workload, times, wrong in by_workload(timings):
        rows = sections[workload.section]
        if workload.section == LOOPS:
            rows += loop_rows(workload, times)
        else:
            rows.append(peer_row(workload, times, wrong))
    bandwidth, peak = limits()
    parts = [f"{describe()}\nlimits: {bandwidth / 1e9:.0f} GB/s read, {peak / 1e9:.0f} GFLOP/s"]
    for section, rows in sections.items():
        header = ["Workload", "covary", "Fastest right peer", "Speed-up", "Target"]
        if section == LOOPS:
            header[1:3] = ["Python loop", "NumPy", "covary"]
        elif section == CORE:
            header += ["Share of limit", "After BLAS"]
        parts.append(f"## {section}\n\n{markdown(header, rows)}")
    return "\n\n".join(parts)


def draw_chart(timings, path):
    from matplotlib.figure import Figure

    bars = [
        (str(workload), times[peer] / times["covary"], peer)
        for workload, times, _ in by_workload(timings)
        if workload.section == CORE and (peer := fastest(times))
    ]
    labels, gains, peers = zip(*reversed(bars))
    figure = Figure(figsize=(8, 0.27 * len(bars) + 0.8), layout="constrained")
    ax = figure.subplots()
    least = min(0.8 * min(gains), 1)  # so that a loss shows too
    drawn = ax.barh(labels, [gain - least for gain in gains], left=least, color="#0072B2")
    ax.axvline(1, color="black", linewidth=0.8)
    ax.bar_label(drawn, [f" {ratio(gain)} {peer}" for gain, peer in zip(gains, peers)], fontsize=9)
    ax.set(xscale="log", xlim=(least, 2.5 * max(gains)))
    ax.set_xlabel("times as fast as the fastest peer")
    ticks = [tick for tick in (1, 2, 5, 10, 20, 50, 100) if tick < 2.5 * max(gains)]
    ax.set_xticks(ticks, [f"{tick}×" for tick in ticks])
    ax.minorticks_off()
    ax.margins(y=0.01)
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)

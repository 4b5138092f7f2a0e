"""Time randomly drawn workloads beside their fastest right peer, worst ratio first."""

import argparse
import math
import time
import warnings

import numpy as np
from cases import DTYPES, KINDS, LAYOUTS, Case
from contestants import OPERATIONS, answer_of, disagreement, reference_answer, tolerance
from machine import PAUSE, describe, duration

WIDTHS = (1, 2, 3, 4, 5, 7, 8, 9, 13, 16, 17, 25, 32, 33, 49, 64, 97, 128, 129, 257, 512, 769)
WIDTHS += (1024, 2049, 5000)


def log_uniform(random, low, high):
    return int(low * (high / low) ** random.random())


def draw_shape(random, name, least):
    """A shape that the operation takes, and that the slowest peer can finish."""
    shape = OPERATIONS[name].shape
    widths = {
        "series": WIDTHS[:1],
        "few": WIDTHS[: 5 if name.endswith(("regress", "interval")) else 9],
    }
    square = name in ("cov", "corr", "pairwise corr", "PCA.score_samples") or "streamed" in name
    while True:
        n, p = log_uniform(random, 10, 10**7), int(random.choice(widths.get(shape, WIDTHS)))
        work = n * p * (p if square else min(n, p)) * (10 if "pairwise" in name else 1)
        too_large = n * p > 2e7 or (shape == "matrix" and work > 4e9) or (square and p > 2049)
        if n * p >= least and not too_large and (name != "fit_line per row" or p > 2):
            return n, p


def draw_k(random, name, n, p):
    if "streamed" in name:
        return max(n // log_uniform(random, 2, 50), min(p + 1, n))
    if "pca" in name.lower() or name in ("transform", "inverse_transform"):
        return log_uniform(random, 1, min(p, n // 3, 200) + 1)
    if name == "gradient_descent":
        return min(200, max(int(4e8 / n / p), 20))
    if name.startswith("grouped"):
        return log_uniform(random, 1, n / (4 * p if "regress" in name else 3) + 1)
    if name.startswith(("rolling", "ewm")):
        return min(log_uniform(random, 4, 10**4) + 3 * p * ("regress" in name), n)
    return 1


def draw(random, name, least):
    operation, (n, p) = OPERATIONS[name], draw_shape(random, name, least)
    dtype = str(random.choice(DTYPES))
    gaps = operation.gaps and dtype != "int64" and random.random() < 0.3
    takes_collinear = operation.shape != "few" and name != "PCA.score_samples"
    return Case(
        n,
        p,
        dtype,
        str(random.choice(LAYOUTS)),
        str(random.choice(KINDS[: 3 if takes_collinear else 2])),
        weighted=operation.weights and random.random() < 0.3,
        gaps=gaps * min(0.05, 0.2 / p),
        k=draw_k(random, name, n, p),
        seed=int(random.integers(2**31)),
    )


def best_time(call):
    """The result, and the best time of as many calls as fit in a moment."""
    times, spent = [], 0.0
    while len(times) < 2000 and (spent < 0.05 or len(times) < (4 if spent < 0.5 else 2)):
        result = None  # frees the last one's memory, as the end of a statement would
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
        spent += times[-1]
    return result, min(times)


def run(name, case):
    """covary's time, and the fastest right peer's with its name. Those two are timed twice in turn,
    so that neither pays for going first or for a slow moment of the machine."""
    reference, times, calls = reference_answer(name, case), {}, {}
    for contestant, call in OPERATIONS[name].contestants(case):
        time.sleep(PAUSE)
        try:
            result, seconds = best_time(call)
        except Exception:
            if contestant == "covary":
                raise
            continue  # this peer does not take such input
        error = disagreement(answer_of(name, case, result), reference)
        if contestant == "covary" and error > tolerance(case):
            print(f"covary and the reference differ by {error:.1g}: {name}, {case!r}")
        if contestant == "covary" or error <= tolerance(case):
            times[contestant], calls[contestant] = seconds, call
        result = None
    if not (peer := min(times.keys() - {"covary"}, key=times.get, default="")):
        return times["covary"], math.nan, ""
    for contestant in ("covary", peer):
        time.sleep(PAUSE)
        times[contestant] = min(times[contestant], best_time(calls[contestant])[1])
    return times["covary"], times[peer], peer


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seed", type=int)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--least", type=float, default=0, help="the fewest values in a workload")
    parser.add_argument("--only", default="", help="draw only operations whose name has this")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    random = np.random.default_rng(arguments.seed)
    names = [n for n, o in OPERATIONS.items() if arguments.only in n and o.shape != "pipeline"]
    random.shuffle(names)
    rows = []
    for number in range(arguments.count):
        name = names[number % len(names)]
        case = draw(random, name, arguments.least)
        ours, theirs, peer = run(name, case)
        rows.append((theirs / ours, name, str(case), ours, theirs, peer))
    compared = sorted(row for row in rows if not math.isnan(row[0]))
    print(describe())
    for ratio, name, case, ours, theirs, peer in compared:
        print(f"{ratio:7.2f}×  {name}: {case}  [{duration(ours)}; {peer} {duration(theirs)}]")
    slow = sum(ratio < 0.9 and ours > 3e-6 for ratio, _, _, ours, _, _ in compared)
    mean = math.exp(np.mean([math.log(row[0]) for row in compared]))
    print(
        f"seed {arguments.seed}: geometric mean {mean:.2f}× over {len(compared)} workloads, "
        f"{slow} below 0.9× and over 3 µs; {len(rows) - len(compared)} more had no right peer"
    )


if __name__ == "__main__":
    main()

"""What each build of kernels.pyx (baseline, avx2, avx512) exports."""

from typing import Any

from .._types import Floats

VERSION: str
VECTOR_LANES: int
COLUMN_PADDING: int
PASS_LIMIT: int

def all_finite(array: Floats) -> bool: ...
def thread_count() -> int: ...
def fold_tasks(task: Any, size: int, length: int, combine: Any) -> Any: ...

class Table:
    rows: int
    columns: int
    by_rows: bool
    def __init__(self, blocks: list[Any], writable: bool = False, repeat: int = 1) -> None: ...
    def rounding(self) -> Floats: ...

def extremes(table: Table) -> tuple[float, float]: ...

class Answer:
    size: int
    values: Floats
    def __init__(
        self, statistic: str, size: int, ddof: float = 1, min_count: float = 1
    ) -> None: ...
    @staticmethod
    def for_models(predictors: int, size: int, min_count: float) -> Answer: ...
    def evaluate(self, summaries: Floats, first: int = 0) -> Floats: ...

def merge_summaries(a: Floats, b: Floats) -> Floats: ...
def merge_centres(
    a_weight: float,
    a_divisor: float,
    a_origin: Floats,
    a_offset: Floats,
    b_weight: float,
    b_divisor: float,
    b_origin: Floats,
    b_offset: Floats,
) -> tuple[float, float, Floats, Floats, Floats]: ...
def summarise_series(
    x: Table,
    y: Table | None,
    weights: Table | None,
    omit: bool,
    statistic: str,
    ddof: float,
    first: int,
    columns: int,
) -> Floats: ...
def mark_complete(table: Table, complete: Any) -> None: ...
def guess_shift(table: Table, weights: Table | None, omit: bool) -> Floats: ...

class Products:
    padded: int
    first_kept: int
    columns: int
    values: Floats
    def __init__(
        self,
        table: Table,
        weights: Table | None,
        omit: bool,
        shift: Floats,
        derive: Floats | None = None,
        derived: int = 0,
        pairwise: bool = False,
        power: int = 1,
        single: bool = False,
    ) -> None: ...
    def totals(self) -> tuple[int, float, float]: ...
    def sums(self) -> Floats: ...
    def settle(self, last: bool) -> tuple[Floats, Floats] | None: ...

def to_covariances(
    comoments: Floats, scales: Floats, count: float, weight: float, divisor: float, ddof: float
) -> Floats: ...
def orient(axes: Floats, tie: float) -> Floats: ...
def upper_part(matrix: Floats, rows: int) -> Floats: ...
def row_norms(table: Table) -> Floats: ...
def to_correlations(comoments: Floats) -> Floats: ...
def pairwise_statistic(
    products: Products,
    counts: Products | None,
    squared: Products | None,
    statistic: str,
    ddof: float,
) -> tuple[Floats, Any]: ...
def center_rows(
    table: Table,
    shift: Floats,
    factors: Floats,
    out: Table,
    row: int,
    stop: int,
    column: int = 0,
    out_row: int = 0,
) -> bool: ...
def project_rows(
    table: Table,
    shift: Floats,
    matrix: Floats,
    bias: Floats,
    out: Table,
    row: int,
    stop: int,
    out_row: int,
    single: bool,
) -> bool: ...
def residual_sums(
    table: Table,
    weights: Table | None,
    omit: bool,
    shift: Floats,
    coefficients: Floats,
    target: int,
    row: int,
    stop: int,
    each: Floats | None = None,
) -> Floats: ...
def miss_at(table: Table, shift: Floats, point: Floats) -> tuple[float, float]: ...

class Newton:
    shift: Floats
    point: Floats
    inflation: float
    def __init__(
        self,
        sizes: Floats,
        origin: Floats,
        offset: Floats,
        whitener: Floats,
        weight: float,
        alpha: float,
        intercept: bool,
        unit: float,
    ) -> None: ...
    def start(self, coef: Floats, k: int) -> float: ...
    def step(self, sums: Floats) -> tuple[float, float, float]: ...
    def advance(self) -> None: ...
    def finish(self, coef: Floats, k: int) -> float: ...

class Gradient:
    def __init__(
        self, table: Table, weights: Table | None, shift: Floats, with_gradient: bool = True
    ) -> None: ...
    def at(self, coef: Floats, constant: float, row: int, stop: int) -> Floats: ...

def descend(
    gradient: Gradient,
    weight: float,
    state: Floats,
    momentum: float,
    steps: int,
    history: Floats | None,
) -> tuple[int, bool, float]: ...

class Walker:
    def __init__(
        self,
        x: Table,
        y: Table | None,
        weights: Table | None,
        fades: Table | float | None,
        omit: bool,
        answer: Answer,
        model: tuple[Any, ...] | None = None,
    ) -> None: ...

def summarise_ranges(walker: Walker, bounds: Any, positions: Any) -> None: ...
def new_trees(walker: Walker, longest: int, columns: int) -> Floats | None: ...
def plant(walker: Walker, trees: Floats, column: int, first: int, stop: int) -> None: ...
def grow(walker: Walker, trees: Floats) -> None: ...
def slide(
    walker: Walker,
    longest: int,
    starts: Any,
    trees: Floats | None,
    column: int,
    stop_column: int,
    row: int,
    stop: int,
) -> None: ...
def window_starts(times: Any, span: float, starts: Any, row: int, stop: int) -> int: ...
def scatter(
    walker: Walker, codes: Any, groups: int, column: int, row: int, stop: int
) -> tuple[Floats, bool]: ...
def answer_groups(
    walker: Walker,
    parts: list[tuple[Floats, bool]],
    first: int,
    group: int,
    stop: int,
    doubtful: Any,
) -> None: ...
def key_range(keys: Any) -> tuple[int, int]: ...
def mark_present(keys: Any, lowest: int, present: Any) -> None: ...
def look_up(keys: Any, lowest: int, table: Any, codes: Any) -> None: ...
def number_keys(keys: Any, codes: Any) -> int: ...
def sort_rows(codes: Any, cursors: Any, order: Any) -> None: ...
def count_rows(codes: Any, counts: Any) -> None: ...

"""What each build of kernels.pyx (baseline, avx2, avx512) exports."""

from collections.abc import Callable
from typing import Any

from .._types import Floats

VERSION: str
VECTOR_LANES: int
COLUMN_PADDING: int
NULL_SHARE: float
TAME: float
PASS_LIMIT: int
SMALL_SIDE: int
REFIT_SHARE: float

# runtime/

def is_readable(values: Any) -> bool: ...
def all_finite(array: Floats) -> bool: ...
def thread_count() -> int: ...
def fold_tasks(task: Any, size: int, length: int, combine: Any) -> Any: ...

# input/

class Table:
    rows: int
    columns: int
    by_rows: bool
    narrow: bool
    def __init__(self, blocks: list[Any], repeat: int = 1) -> None: ...
    def rounding(self) -> Floats: ...

class WithNulls:
    def __len__(self) -> int: ...
    def array(self) -> Any: ...

def borrow(capsule: object, table: bool) -> list[Any]: ...
def unread(blocks: list[Any]) -> list[int]: ...
def view_polars(
    series: Callable[[int], Any], count: int, plain_types: frozenset[type]
) -> list[Any]: ...

# series/

class Answer:
    size: int
    values: Floats
    def __init__(
        self,
        statistic: str,
        size: int,
        ddof: float = 1,
        min_count: float = 1,
        fields: int = 0,
    ) -> None: ...
    @staticmethod
    def for_models(predictors: int, size: int, min_count: float) -> Answer: ...
    def evaluate(self, summaries: Floats) -> Floats: ...

def needs_no_unit(heaviest: float) -> bool: ...
def answer_plainly(
    statistic: str, x: Any, y: Any, weights: Any, axis: Any, ddof: float, nan_policy: str
) -> Any: ...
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

# products/

def mark_complete(table: Table, complete: Any) -> None: ...
def guess_shift(table: Table, weights: Table | None, omit: bool) -> Floats: ...
def extremes(table: Table) -> tuple[float, float]: ...
def norms(array: Floats, axis: int = 0) -> Floats: ...
def length(array: Floats) -> float: ...
def upper_part(matrix: Floats, rows: int) -> Floats: ...
def to_covariances(
    comoments: Floats, scales: Floats, count: float, weight: float, divisor: float, ddof: float
) -> Floats: ...
def to_symmetric(upper: Floats) -> Floats: ...
def to_correlations(comoments: Floats) -> Floats: ...
def diagonal_roots(comoments: Floats) -> Floats: ...
def extended_triangle(upper: Floats, rows: Floats) -> Floats: ...
def triangle_of(table: Table, weights: Table | None, omit: bool, shift: Floats) -> Floats: ...

class Backlog:
    values: Floats
    weights: Floats | None
    rounding: Floats
    count: int
    capacity: int
    def __init__(self, capacity: int, columns: int) -> None: ...
    def append(self, start: int, table: Table, weights: Table | None, omit: bool) -> int | None: ...

class Products:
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
    def uncentred(self) -> Floats: ...
    def with_derived(self) -> tuple[Floats, Floats]: ...
    def settle(self, last: bool) -> tuple[Floats, Floats] | None: ...

def pairwise_statistic(
    products: Products,
    counts: Products | None,
    squared: Products | None,
    statistic: str,
    ddof: float,
) -> tuple[Floats, Any]: ...
def small_pairwise(table: Table, statistic: str, ddof: float) -> Floats | None: ...
def wide_products(
    table: Table, roots: Floats, shift: Floats, factors: Floats | None, p: int
) -> Floats: ...
def wide_combinations(
    table: Table, roots: Floats, shift: Floats, factors: Floats | None, p: int, shares: Floats
) -> Floats: ...

# outputs/

def center_rows(
    table: Table, shift: Floats, factors: Floats, out: Any, row: int = 0, column: int = 0
) -> bool: ...
def output_like(table: Table, ndim: int) -> Any: ...
def center_plainly(statistic: str, X: Any, weights: Any, ddof: float, nan_policy: str) -> Any: ...

class Projector:
    def __init__(
        self,
        shift: Floats | None,
        matrix: Any,
        bias: Any,
        float32_will_do: bool,
        checked: bool = False,
    ) -> None: ...
    def apply(self, table: Table, narrow: bool = False, row: int = 0, stop: int = -1) -> Any: ...
    def apply_plainly(self, X: Any, keep_type: bool) -> Any: ...
    def lengths(self, table: Table) -> Floats: ...

def limits_around(
    estimates: Floats, errors: Floats, observed: bool, deviations: Floats, quantile: float
) -> Floats: ...

# models/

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

class Newton:
    shift: Floats
    point: Floats
    def __init__(
        self,
        sizes: Floats,
        origin: Floats,
        offset: Floats,
        p: int,
        weight: float,
        alpha: float,
        intercept: bool,
        unit: float,
    ) -> None: ...
    def start(self, coefficients: Floats, k: int) -> tuple[float, float]: ...
    def step(self, sums: Floats, whitener: Any) -> tuple[float, float, float]: ...
    def advance(self) -> None: ...
    def finish(self, coefficients: Floats, k: int) -> float: ...

def is_ordinary(shift: Floats) -> bool: ...
def to_unit_columns(comoments: Floats, sizes: Floats) -> Floats: ...
def to_true_columns(root: Floats, sizes: Floats, shift: Floats) -> Floats: ...
def leading_within(growth: Floats, limit: float) -> int: ...
def whiten(
    own: Floats, explained: Floats, back: Floats, resolved: float
) -> tuple[Floats, Floats, Floats, Floats, int]: ...
def unit_columns(root: Floats, sizes: Floats, rows: int, targets: int = 0) -> Floats: ...
def divide_rows(coefficients: Floats, sizes: Floats) -> Floats: ...
def intercepts(means: Floats, coefficients: Floats) -> Floats: ...
def residual_norms(root: Floats, coefficients: Floats) -> Floats: ...
def stored_noise(sizes: Floats, means: Floats, rounding: Floats, root_weight: float) -> Floats: ...
def ranked_triangle(
    system: Floats, p: int, limit: float, pivoting: bool
) -> tuple[Any, int, Floats]: ...
def is_clear(
    order: Any, inverse: Floats, solved: Floats, left: Floats, noise: Floats, limit: float
) -> bool: ...
def of_like_size(sizes: Floats) -> bool: ...
def dependencies(
    order: Any, inverse: Floats, solved: Floats, sizes: Floats, noise: Floats
) -> tuple[Floats, Floats, Floats]: ...
def share_coefficients(order: Any, equations: Floats, coefficients: Floats) -> bool: ...
def with_penalty(root: Floats, p: int, size: float) -> tuple[Floats, Floats]: ...
def leading_eigenpairs(
    reflectors: Floats, diagonal: Floats, beside: Floats, scales: Floats, count: int
) -> tuple[Floats, Floats] | None: ...
def small_eigenpairs(symmetric: Floats, count: int) -> tuple[Floats, Floats] | None: ...
def small_pca(
    table: Table, weights: Table | None, omit: bool, scale: bool, count: int, resolved: float
) -> tuple[int, float, float, Floats, Floats, Floats] | None: ...
def leave_one_out(
    table: Table,
    weights: Table | None,
    unit: float,
    shift: Floats,
    axes: Floats,
    eigenvalues: Floats,
    along: Floats,
    alphas: Floats,
    least_leverage: float,
    each: Floats | None = None,
) -> Floats: ...
def standardisation(
    summaries: Floats, rounding: Floats, weighted: bool
) -> tuple[Floats, Floats, Floats, Floats, Any]: ...
def variances_of(singular_values: Floats, divisor: float) -> Floats: ...
def orient(axes: Floats, rounding: Floats) -> Floats: ...

class Slope: ...

class RootSlope(Slope):
    def __init__(self, root: Floats, scale: Floats, triangular: bool) -> None: ...

class RowSlope(Slope):
    def __init__(
        self, table: Table, weights: Table | None, shift: Floats, scale: Floats
    ) -> None: ...

def descend(
    slope: Slope, weight: float, state: Floats, momentum: float, steps: int, history: Floats | None
) -> tuple[int, bool, float]: ...
def descend_by_rows(
    products: Floats, residuals: Floats, rate: float, steps: int, least: float
) -> tuple[int, Floats]: ...
def error_sums(
    table: Table, coef: Floats, intercept: float, with_gradient: bool
) -> tuple[float, Any] | None: ...

# merges/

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

# windows/

def window_starts(times: Any, span: float, starts: Any, row: int, stop: int) -> int: ...
def scan_plainly(
    statistic: str,
    x: Any,
    y: Any,
    fades: Any,
    longest: int,
    min_count: float,
    ddof: float,
    kind: type,
) -> Any: ...
def scan_windows(
    x: Table,
    y: Table | None,
    weights: Table | None,
    fades: Table | float | None,
    omit: bool,
    answer: Answer,
    longest: int,
    starts: Any,
) -> Any: ...
def new_tree(walker: Walker, longest: int) -> Floats | None: ...
def plant(walker: Walker, tree: Floats, column: int, first: int, stop: int) -> None: ...
def grow(walker: Walker, tree: Floats) -> None: ...
def slide(
    walker: Walker,
    longest: int,
    starts: Any,
    tree: Floats | None,
    column: int,
    row: int,
    stop: int,
    marks: Any,
) -> None: ...

# groups/

def renumber(codes: Any, table: Any) -> None: ...
def number_integers(keys: Any) -> tuple[Any, Any] | None: ...
def number_keys(keys: Any) -> tuple[Any, Any]: ...
def sort_rows(numbers: Any, wanted: Any) -> tuple[Any, Any]: ...
def scatter_series(
    x: Table, y: Table | None, weights: Table | None, omit: bool, answer: Answer, codes: Any
) -> tuple[Floats, Any]: ...
def scatter_models(
    table: Table,
    weights: Table | None,
    omit: bool,
    answer: Answer,
    codes: Any,
    model: tuple[Any, ...],
) -> Any: ...
def walk_groups(walker: Walker, bounds: Any, positions: Any) -> None: ...

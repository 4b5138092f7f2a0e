"""The BLAS and LAPACK calls. SciPy loads on first use, and one thread calls at a time."""

import os
import threading
from collections.abc import Callable
from functools import cache, lru_cache, wraps
from typing import Any

import numpy as np

from . import _kernels
from ._types import Floats

# Concurrent calls into OpenBLAS have returned wrong results, and a fork during one hangs.
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire,
        after_in_parent=_lock.release,
        after_in_child=_lock._at_fork_reinit,  # type: ignore[attr-defined]
    )


@cache
def _linalg() -> Any:
    import scipy.linalg

    return scipy.linalg


@cache
def _thread_controls() -> tuple[Any, Any]:
    """The getter and setter of the thread count of SciPy's BLAS, if that is OpenBLAS."""
    import ctypes

    library = ctypes.CDLL(_linalg().lapack._flapack.__file__)
    for prefix in ("scipy_openblas", "openblas"):
        if hasattr(library, f"{prefix}_set_num_threads"):
            return library[f"{prefix}_get_num_threads"], library[f"{prefix}_set_num_threads"]
    return int, int


def _serial[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Call under the lock, and on one thread unless the arguments hold over four million values.

    Below that OpenBLAS's threads gain little, and for 100 ms after being woken they spin on the
    cores that the next pass over the data needs.
    """

    @wraps(function)
    def locked(*args: P.args, **kwargs: P.kwargs) -> T:
        size = 0
        for arg in args:
            if type(arg) is np.ndarray:
                size += arg.size
        with _lock:
            if size < 512:
                return function(*args, **kwargs)
            get_threads, set_threads = _thread_controls()
            before = get_threads()
            try:
                set_threads(min(before, _kernels.thread_count()) if size > 2**22 else 1)
                return function(*args, **kwargs)
            finally:
                set_threads(before)

    return locked


def length(values: Floats) -> float:
    """The Euclidean norm of all the entries."""
    return _kernels.length(values)


def norms(matrix: Floats, axis: int = 0) -> Floats:
    """Euclidean norms along an axis of a matrix, which neither overflow nor underflow."""
    return _kernels.norms(matrix, axis)


def matmul(a: Floats, b: Floats) -> Floats:
    """a @ b. NumPy's BLAS has threads of its own, which would spin against SciPy's."""
    if a.size * (b.shape[-1] if b.ndim == 2 else 1) < 2**13 or not b.size:
        with _lock:
            return a.dot(b)
    return _large_matmul(a, b)


@_serial
def _large_matmul(a: Floats, b: Floats) -> Floats:
    left, right = np.atleast_2d(a), b.reshape(len(b), -1)
    flip_left, flip_right = not left.flags.c_contiguous, not right.flags.c_contiguous
    product = _linalg().blas.dgemm(
        1.0,
        right if flip_right else right.T,
        left if flip_left else left.T,
        trans_a=flip_right,
        trans_b=flip_left,
    )
    return product.T.reshape(a.shape[:-1] + b.shape[1:])


@_serial
def cholesky(matrix: Floats, overwrite: bool = False) -> Floats:
    """The upper factor of the largest leading block that is positive definite."""
    root, failed = _linalg().lapack.dpotrf(matrix, False, True, overwrite)
    return root[: failed - 1, : failed - 1] if failed else root


@_serial
def pivoted_cholesky(matrix: Floats) -> tuple[Floats, Any]:
    """The upper factor of a correlation matrix, down to rounding, with the order of its columns."""
    root, order, rank, _ = _linalg().lapack.dpstrf(matrix, 4e-15)
    root[rank:] = 0
    return _kernels.upper_part(root, len(root)), order - 1


@_serial
def invert_triangle(upper: Floats) -> Floats:
    """Infinite, if there is no inverse."""
    inverse, singular = _linalg().lapack.dtrtri(upper) if len(upper) else (upper, False)
    return np.full_like(inverse, np.inf) if singular else inverse


@lru_cache(4)
def _probes(size: int) -> Floats:
    return np.random.default_rng(0).standard_normal((16, size)).T / 3


def inverse_norms(upper: Floats) -> Floats:
    """The norms of the columns of a triangle's inverse, or for a large one an estimate, from 16
    fixed random directions. Any sum of their squares is then about twice the true one, and less
    than a fifth of it with a chance of 5e-6."""
    if len(upper) <= 64:
        return _kernels.norms(invert_triangle(upper))
    return _kernels.norms(solve_triangle(upper, _probes(len(upper)), True), 1)


@_serial
def solve_triangle(upper: Floats, right: Floats, transposed: bool = False) -> Floats:
    return _linalg().blas.dtrsm(1.0, upper, right, 0, 0, transposed) if right.size else right


def solve_cholesky(upper: Floats, right: Floats) -> Floats:
    """The x with upper.T @ upper @ x = right."""
    return solve_triangle(upper, solve_triangle(upper, right, transposed=True))


@_serial
def triangle(rows: Floats) -> Floats:
    """R of the QR factorisation of the rows, which it may overwrite."""
    size = min(rows.shape)
    if size > 24:  # the recursive form does nearly all its work in matrix products
        return _kernels.upper_part(_linalg().lapack.dgeqrt(min(size, 32), rows, True)[0], size)
    return _kernels.upper_part(_linalg().lapack.dgeqrf(rows, 32 * rows.shape[1], True)[0], size)


def reordered(upper: Floats, order: Any) -> Floats:
    """The triangle of the same columns in another order. Those that stay in front cost nothing."""
    moved = upper.T[order].T
    first = next((j for j, column in enumerate(order.tolist()) if column != j), len(upper))
    if first < len(upper):
        moved[first:, first:] = triangle(moved[first:, first:])
    return moved


def extend_triangle(upper: Floats, rows: Floats, triangular_rows: int = 0) -> Floats:
    """R of `upper` stacked on `rows`, the last `triangular_rows` of which are upper triangular.
    It may overwrite `rows`."""
    if len(upper) <= 100:
        return _kernels.extended_triangle(upper, rows)
    return _extend_large_triangle(upper, rows, triangular_rows)


@_serial
def _extend_large_triangle(upper: Floats, rows: Floats, triangular_rows: int) -> Floats:
    block = 16 if len(upper) < 512 else 32
    return _linalg().lapack.dtpqrt(triangular_rows, block, upper, rows, False, True)[0]


@_serial
def pivot_order(matrix: Floats) -> Any:
    """The columns, each as far as can be from the span of those before it."""
    return _linalg().lapack.dgeqp3(matrix, 64 * matrix.shape[1] + 64)[1].astype(np.intp) - 1


@_serial
def qr(matrix: Floats, *, pivoting: bool = False) -> tuple[Floats, Floats, Any]:
    """Thin Q and R, and the order of the columns."""
    lapack, size, workspace = _linalg().lapack, min(matrix.shape), 64 * matrix.shape[1] + 64
    if pivoting:
        packed, order, scales, _, _ = lapack.dgeqp3(matrix, workspace)
    else:
        packed, scales, _, _ = lapack.dgeqrf(matrix, workspace)
        order = np.arange(1, matrix.shape[1] + 1)
    upper = _kernels.upper_part(packed, size)
    return lapack.dorgqr(packed[:, :size], scales, workspace, True)[0], upper, order - 1


@_serial
def svd(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """The thin SVD, by divide and conquer or, if that fails to converge, by QR iteration."""
    if matrix.shape[0] < matrix.shape[1]:  # LAPACK is faster on the tall transpose
        right, values, left = svd(matrix.T)
        return left.T, values, right.T
    lapack, (rows, columns) = _linalg().lapack, matrix.shape
    workspace = 4 * columns**2 + 71 * columns + 64 * min(rows, 2 * columns) + rows
    for driver in (lapack.dgesdd, lapack.dgesvd):
        left, values, right, failed = driver(matrix, 1, 0, workspace)
        if not failed:
            return left, values, right
    raise np.linalg.LinAlgError("neither of LAPACK's SVD drivers converged")


def top_eigenpairs(matrix: Floats, count: int | None = None) -> tuple[Floats, Floats]:
    """The largest eigenvalues of a symmetric matrix, descending, and their vectors as rows."""
    size = len(matrix)
    count = size if count is None else min(count, size)
    small = size <= _kernels.SMALL_SIDE and _kernels.small_eigenpairs(matrix, count)
    return small or _large_eigenpairs(matrix, count)


@_serial
def _large_eigenpairs(matrix: Floats, count: int) -> tuple[Floats, Floats]:
    lapack, size = _linalg().lapack, len(matrix)
    matrix = matrix if matrix.flags.f_contiguous else matrix.T
    few = count <= 128 or 3 * count < size  # for more, divide and conquer is faster
    if few and size > _kernels.SMALL_SIDE:
        packed, diagonal, beside, scales, _ = lapack.dsytrd(matrix, True, 32 * size)
        if pairs := _kernels.leading_eigenpairs(packed, diagonal, beside, scales, count):
            return pairs
    values, vectors, failed = lapack.dsyevd(matrix, True, True)
    if failed:
        _, values, vectors = svd(matrix)
        return values[:count], vectors[:count]
    return np.maximum(values[: -count - 1 : -1], 0), vectors.T[: -count - 1 : -1]

"""The BLAS and LAPACK calls. SciPy loads on first use, and one thread calls at a time."""

import os
import threading
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np

from . import _kernels
from ._parallel import thread_count
from ._types import Floats

P = ParamSpec("P")
T = TypeVar("T")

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


def _serial(function: Callable[P, T], large: int = 2**20) -> Callable[P, T]:
    """Call under the lock, and on one thread unless the arguments hold over `large` values.

    Below that OpenBLAS's threads gain little, and for 100 ms after being woken they spin on the
    cores that the next pass over the data needs.
    """

    @wraps(function)
    def locked(*args: P.args, **kwargs: P.kwargs) -> T:
        size = sum([arg.size for arg in args if type(arg) is np.ndarray])
        with _lock:
            if size < 512:
                return function(*args, **kwargs)
            get_threads, set_threads = _thread_controls()
            before = get_threads()
            try:
                set_threads(min(before, thread_count()) if size > large else 1)
                return function(*args, **kwargs)
            finally:
                set_threads(before)

    return locked


def _serial_product(function: Callable[P, T]) -> Callable[P, T]:
    """Products gain from threads sooner than factorisations do."""
    return _serial(function, 2**19)


def length(values: Floats) -> float:
    """The Euclidean norm of all the entries."""
    return norms(values.ravel("K")[None], 1).item()


def norms(matrix: Floats, axis: int = 0) -> Floats:
    """Euclidean norms along an axis of a matrix, which neither overflow nor underflow."""
    rows = matrix if axis else matrix.T
    return _kernels.row_norms(_kernels.Table([rows])) if rows.size else np.zeros(len(rows))


def matmul(a: Floats, b: Floats) -> Floats:
    """a @ b. NumPy's BLAS has threads of its own, which would spin against SciPy's."""
    if a.size * (b.shape[-1] if b.ndim == 2 else 1) < 2**13 or not b.size:
        with _lock:
            return a.dot(b)
    return _large_matmul(a, b)


@_serial_product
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


@_serial_product
def add_gram(gram: Floats, rows: Floats) -> Floats:
    """Add rows @ rows.T to the upper triangle of a Fortran-ordered matrix."""
    flip = rows.flags.c_contiguous
    return _linalg().blas.dsyrk(
        1.0, rows.T if flip else rows, beta=1.0, c=gram, trans=flip, overwrite_c=True
    )


@_serial
def cholesky(matrix: Floats) -> Floats | None:
    """The upper factor, or None if the matrix is not positive definite."""
    root, failed = _linalg().lapack.dpotrf(matrix)
    return None if failed else root


@_serial
def pivoted_cholesky(matrix: Floats) -> tuple[Floats, Any]:
    """The upper factor of a semidefinite matrix, with the order of its columns."""
    root, order, rank, _ = _linalg().lapack.dpstrf(matrix, tol=0.0)
    root[rank:] = 0
    return _kernels.upper_part(root, len(root)), order - 1


@_serial
def invert_triangle(upper: Floats) -> Floats | None:
    inverse, singular = _linalg().lapack.dtrtri(upper)
    return None if singular else inverse


@_serial
def inverse_norm(root: Floats) -> float:
    """An estimate of the 1-norm of the inverse of root.T @ root."""
    return 1 / max(_linalg().lapack.dpocon(root, 1.0)[0], 1e-300)


@_serial
def solve_triangle(upper: Floats, right: Floats, transposed: bool = False) -> Floats:
    return _linalg().blas.dtrsm(1.0, upper, right, 0, 0, transposed)


@_serial
def triangle(rows: Floats) -> Floats:
    """R of the QR factorisation of the rows, which it may overwrite."""
    size = min(rows.shape)
    if size > 24:  # the recursive form does nearly all its work in matrix products
        return _kernels.upper_part(_linalg().lapack.dgeqrt(min(size, 32), rows, True)[0], size)
    return _kernels.upper_part(_linalg().lapack.dgeqrf(rows, 32 * rows.shape[1], True)[0], size)


@_serial
def extend_triangle(upper: Floats, rows: Floats, triangular_rows: int = 0) -> Floats:
    """R of `upper` stacked on `rows`, the last `triangular_rows` of which are upper triangular."""
    return _linalg().lapack.dtpqrt(triangular_rows, min(len(upper), 16), upper, rows)[0]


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
    lapack = _linalg().lapack
    for driver, workspace in (
        (lapack.dgesdd, lapack.dgesdd_lwork),
        (lapack.dgesvd, lapack.dgesvd_lwork),
    ):
        size = int(workspace(*matrix.shape, 1, 0)[0])
        left, values, right, failed = driver(matrix, 1, 0, size)
        if not failed:
            return left, values, right
    raise np.linalg.LinAlgError("neither of LAPACK's SVD drivers converged")


@_serial
def top_eigenpairs(matrix: Floats, count: int | None = None) -> tuple[Floats, Floats]:
    """The largest eigenvalues, descending, and their vectors as rows, from an upper triangle."""
    size = len(matrix)
    lapack = _linalg().lapack
    found = failed = 0
    if count is not None and 6 * count < size:
        values, vectors, found, _, failed = lapack.dsyevr(
            matrix, range="I", il=size - count + 1, iu=size, lwork=64 * size
        )
    if failed or found != count:
        values, vectors, failed = lapack.dsyevd(matrix)
        found = size
    if failed:
        _, values, vectors = svd(np.triu(matrix) + np.triu(matrix, 1).T)
        return values[:count], vectors[:count]
    return np.maximum(values[:found][::-1][:count], 0), vectors.T[:found][::-1][:count]

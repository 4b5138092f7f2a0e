"""A few principal axes of a matrix that is large both ways, without its covariance matrix."""

import math

import numpy as np

from . import _lapack
from ._comoments import derived_comoments
from ._lapack import matmul, norms
from ._types import Floats
from ._wide import Columns


def block_size(count: int) -> int:
    return -(-(count + 8) // 8) * 8


def affordable_passes(n: int, p: int, count: int) -> int:
    """How many passes cost a little less than forming and decomposing the smaller Gram matrix."""
    short, block = min(n, p), block_size(count)
    if short < 2 * block:
        return 0
    # In multiply-adds. Besides its pass, a step orthogonalises a block and makes many calls.
    direct = n * p * short / 2 + 3 * short**3
    step = n * p * (2 * block + 24) + 150 * p * block**2 + 1.5e7
    return min(int(0.7 * direct / step), short // (2 * block), 30)


def top_axes(
    columns: Columns, factors: Floats, count: int, accuracy: float
) -> tuple[Floats, Floats] | None:
    """The largest eigenvalues and eigenvectors of the co-moments of the columns times `factors`.

    This is block Lanczos with full reorthogonalisation; each step is one pass over the rows.
    Return None as soon as the residuals show that it will not reach `accuracy` in time.
    """
    rows, p, size = columns.rows, columns.p, block_size(count)
    passes = affordable_passes(columns.factor.n, p, count)
    factors = factors[:, None] * math.sqrt(rows.unit)
    # Any start with a part along every axis will do, and a fixed one keeps results repeatable.
    block = _lapack.qr(np.random.default_rng(0).standard_normal((p, size)))[0]
    basis = images = np.empty((p, 0))
    previous = math.inf
    for done in range(1, passes + 1):
        image = factors * derived_comoments(rows, columns.shift, block * factors)[0]
        basis, images = np.hstack([basis, block]), np.hstack([images, image])
        values, shares = _lapack.top_eigenpairs(matmul(basis.T, images), count)
        axes = matmul(basis, shares.T)
        if not values[-1] > 0:
            return None
        # A residual r puts an eigenvalue within r, whatever the gaps between them.
        error = float(np.max(norms(matmul(images, shares.T) - axes * values) / values))
        if error < accuracy:
            return values, axes.T
        if done > 3 and error * min(error / previous, 1) ** (2 * (passes - done)) > accuracy:
            return None
        previous, block = error, image
        for _ in range(2):
            block = _lapack.qr(block - matmul(basis, matmul(basis.T, block)))[0]
    return None

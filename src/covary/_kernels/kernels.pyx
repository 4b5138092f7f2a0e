"""Every kernel, in one module that is built once per instruction set.

Python validates the arguments. A kernel cuts its rows into tasks, which threads do without the GIL.
"""

cimport cython
cimport numpy as np
from cpython.exc cimport PyErr_CheckSignals
from cpython.ref cimport Py_INCREF, Py_XDECREF, PyObject
# Not hypot, log2, exp or pow, which would tie the wheel to a recent glibc.
from libc.math cimport INFINITY, NAN, copysign, frexp, ldexp, round, sqrt
from libc.stdint cimport (
    int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t,
)
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from formulas cimport *
from lanes cimport *

np.import_array()

include "runtime/arrays.pxi"
include "runtime/memory.pxi"
include "runtime/pool.pxi"
include "runtime/job.pxi"

include "input/table.pxi"
include "input/arrow.pxi"
include "input/convert.pxi"
include "input/shift.pxi"
include "input/floats.pxi"
include "input/panel.pxi"
include "input/columns.pxi"

include "series/sums.pxi"
include "series/answer.pxi"
include "series/feeds.pxi"
include "series/strip.pxi"
include "series/summarise.pxi"
include "series/extremes.pxi"
include "series/plain.pxi"

include "products/rows.pxi"
include "products/matrices.pxi"
include "products/symmetric.pxi"
include "products/tile.pxi"
include "products/strips.pxi"
include "products/dots.pxi"
include "products/blocks.pxi"
include "products/comoments.pxi"
include "products/triangle.pxi"
include "products/backlog.pxi"
include "products/pairwise.pxi"
include "products/wide.pxi"

include "outputs/precision.pxi"
include "outputs/matvec.pxi"
include "outputs/center.pxi"
include "outputs/layout.pxi"
include "outputs/limits.pxi"
include "outputs/project.pxi"

include "models/refine.pxi"
include "models/newton.pxi"
include "models/factor.pxi"
include "models/solve.pxi"
include "models/dependence.pxi"
include "models/eigen.pxi"
include "models/small_pca.pxi"
include "models/leave_out.pxi"
include "models/results.pxi"
include "models/gradient.pxi"
include "models/descent.pxi"
include "models/mse.pxi"

include "merges/model.pxi"
include "merges/runs.pxi"
include "merges/steps.pxi"

include "windows/reach.pxi"
include "windows/partials.pxi"
include "windows/tiles.pxi"
include "windows/middles.pxi"
include "windows/segments.pxi"
include "windows/windows.pxi"
include "windows/tree.pxi"
include "windows/merged.pxi"

include "groups/keys.pxi"
include "groups/scatter.pxi"
include "groups/series.pxi"
include "groups/models.pxi"
include "groups/redo.pxi"

cdef extern from *:
    const char* COVARY_VERSION

VERSION = COVARY_VERSION.decode()
VECTOR_LANES = LANES
COLUMN_PADDING = PADDING
NULL_SHARE = NULL_BELOW
TAME = TAME_BELOW
PASS_LIMIT = MAX_PASSES
REFIT_SHARE = REFIT_BELOW

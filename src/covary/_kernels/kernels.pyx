"""Every kernel, in one module that is built once per instruction set.

Python validates the arguments. A kernel cuts its rows into tasks, which threads do without the GIL.
"""

cimport cython
from cpython.buffer cimport (
    PyBUF_ANY_CONTIGUOUS, PyBUF_C_CONTIGUOUS, PyBUF_RECORDS, PyBUF_RECORDS_RO, PyBuffer_Release,
    PyObject_GetBuffer,
)
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, NAN, frexp, ldexp, log2, round, sqrt
from libc.stdint cimport (
    int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t,
)
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from formulas cimport *
from lanes cimport *

cdef object empty, ndarray, zeros
from numpy import empty, ndarray, zeros

include "memory.pxi"
include "pool.pxi"
include "job.pxi"
include "table.pxi"
include "arrow.pxi"
include "convert.pxi"
include "panel.pxi"
include "sums.pxi"
include "answer.pxi"
include "feeds.pxi"
include "series.pxi"
include "summarise.pxi"
include "tile.pxi"
include "rows.pxi"
include "strips.pxi"
include "dots.pxi"
include "comoments.pxi"
include "matrices.pxi"
include "pairwise.pxi"
include "matvec.pxi"
include "center.pxi"
include "project.pxi"
include "refine.pxi"
include "newton.pxi"
include "factor.pxi"
include "gradient.pxi"
include "descent.pxi"
include "mse.pxi"
include "model.pxi"
include "runs.pxi"
include "steps.pxi"
include "reach.pxi"
include "scans.pxi"
include "windows.pxi"
include "tree.pxi"
include "merged_windows.pxi"
include "groups.pxi"
include "keys.pxi"

cdef extern from *:
    const char* COVARY_VERSION

VERSION = COVARY_VERSION.decode()
VECTOR_LANES = LANES
COLUMN_PADDING = PADDING
PASS_LIMIT = MAX_PASSES

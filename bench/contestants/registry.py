"""The table of operations, and what their contestants share."""

import importlib
from functools import cache, partial
from typing import NamedTuple

import numpy as np

OPERATIONS = {}


class Operation(NamedTuple):
    contestants: object
    shape: str  # one "series", a "few" columns, any "columns", or p × p work on a "matrix"
    weights: bool  # whether some peer takes weights
    gaps: bool


def operation(name, shape, *, weights=False, gaps=False, **fixed):
    def register(function):
        OPERATIONS[name] = Operation(partial(function, **fixed), shape, weights, gaps)
        return function

    return register


@cache
def library(name):
    """The module, or None if it is not installed. A broken one raises, or a peer would drop out
    unseen."""
    try:
        if name.startswith("sklearnex"):  # whose PCA needs a function that scikit-learn has dropped
            importlib.import_module("sklearn.utils.extmath").stable_cumsum = np.cumsum
        return importlib.import_module(name)
    except ModuleNotFoundError:
        return None


def estimators_named(module, name):
    for peer, package in (("scikit-learn", "sklearn"), ("oneDAL", "sklearnex")):
        if hasattr(found := library(f"{package}.{module}"), name):
            yield peer, getattr(found, name)


def as_frames(case, *values):
    """Each frame library's view of the values: their own, or one that costs nothing to make."""
    if case.weighted:
        return
    if case.layout in ("pandas", "polars"):
        yield case.layout, values
        return
    if pandas := library("pandas"):
        make = {1: pandas.Series, 2: pandas.DataFrame}
        yield "pandas", [make[v.ndim](v, copy=False) for v in values]
    in_place = not case.gaps and all(v.ndim == 1 and v.flags.contiguous for v in values)
    if in_place and (polars := library("polars")):
        yield "polars", [polars.Series(v) for v in values]


def complete(case, *others):
    """X as an array, the weights and other columns, without the rows that have gaps."""
    arrays = [np.asarray(case.X), case.weights, *map(np.asarray, others)]
    if not case.gaps:
        return arrays
    kept = ~np.isnan(arrays[0]).any(axis=1)
    return [None if array is None else array[kept] for array in arrays]

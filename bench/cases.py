"""Inputs for the benchmarks: correlated columns with offsets, in each way that people hold them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

LAYOUTS = ("C", "Fortran", "strided", "pandas", "polars")
DTYPES = ("float64", "float32", "int64")
KINDS = ("independent", "correlated", "collinear")


@dataclass(frozen=True)
class Case:
    rows: int
    columns: int = 1
    dtype: str = "float64"
    layout: str = "C"
    kind: str = "correlated"  # or another of KINDS, "nearly collinear" or "rank 60"
    weighted: bool = False
    gaps: float = 0  # the fraction of X that is missing
    k: int = 1  # components, groups, rows in a window or a batch, or steps
    seed: int = 0

    def __str__(self):
        shape = f"{self.rows:,}" + (f" × {self.columns:,}" if self.columns > 1 else "")
        usual = {"dtype": "float64", "layout": "C", "kind": "correlated"}
        notes = [getattr(self, name) for name in usual if getattr(self, name) != usual[name]]
        notes += ["weights"] * self.weighted + ["gaps"] * bool(self.gaps)
        return ", ".join([shape, *notes, *[f"k={self.k:,}"] * (self.k > 1)])

    def as_float64(self):
        """The same values in a plain array, for a reference answer."""
        plain = replace(self, dtype="float64", layout="C")
        plain.__dict__["arrays"] = [array.astype(np.float64, copy=False) for array in self.arrays]
        return plain

    def head(self, rows):
        """The first rows, or as many new ones if the case is a single row."""
        head = replace(self, rows=rows if self.rows == 1 else min(rows, self.rows))
        if self.rows > 1:
            head.__dict__["arrays"] = [array[:rows] for array in self.arrays]
        return head

    def _random(self, stream):
        return np.random.default_rng([self.seed, stream])

    @cached_property
    def arrays(self):
        random, n, p = self._random(0), self.rows, self.columns
        X = random.standard_normal((n, p))
        if self.kind != "independent" and p > 1:
            factors = 60 if self.kind == "rank 60" else min(p // 2, 16)
            X += random.standard_normal((n, factors)) @ random.standard_normal((factors, p))
        X *= random.uniform(0.5, 2, p)
        y = X @ random.standard_normal(p) + random.standard_normal(n) + 3
        X += random.uniform(-20, 20, p)
        if self.dtype == "int64":
            X, y = X * 100, y * 100
        X, y = X.astype(self.dtype, copy=False), y.astype(self.dtype, copy=False)
        if self.kind == "collinear" and p > 2:
            X[:, -1] = X[:, 0] + X[:, 1]
        if self.kind == "nearly collinear":
            X[:, -1] = X[:, 0] + 1e-4 * X[:, -1]
        if self.gaps:
            X[random.random((n, p), np.float32) < self.gaps] = np.nan
        return X, y

    def _held(self, values):
        if self.layout == "Fortran":
            return np.asfortranarray(values)
        if self.layout == "strided":
            return np.repeat(values, 2, axis=0)[::2]
        if self.layout == "pandas":
            import pandas

            return pandas.Series(values) if values.ndim == 1 else pandas.DataFrame(values)
        if self.layout == "polars":
            import polars

            if values.ndim == 1:
                return polars.Series(values, nan_to_null=True)
            columns = {f"x{j}": column.copy() for j, column in enumerate(values.T)}
            return polars.DataFrame(columns, nan_to_null=True)
        return values

    @cached_property
    def X(self):
        return self._held(self.arrays[0])

    @cached_property
    def x(self):
        """X, as a series if it has one column."""
        return self._held(self.arrays[0][:, 0]) if self.columns == 1 else self.X

    @cached_property
    def y(self):
        return self._held(self.arrays[1])

    @cached_property
    def weights(self):
        return self._random(1).uniform(0.5, 2, self.rows) if self.weighted else None

    @cached_property
    def keys(self):
        return self._random(2).integers(self.k, size=self.rows)

    @cached_property
    def options(self):
        return {"weights": self.weights} | ({"nan_policy": "omit"} if self.gaps else {})

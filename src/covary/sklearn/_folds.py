"""The splits of a cross-validation, as factors of their training and test rows."""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np

from .._convert import chunks_of
from .._factor import FINAL_TOLERANCE, Factor, factor, merge
from .._input import Data
from .._ridge_cv import all_but_each
from .._rows import Rows
from ._sample import Sample


class Folds:
    """The factors of each split's training and test rows, and the numbers of those test rows."""

    def __init__(self, sample: Sample, splitter: Any, options: dict[str, Any]) -> None:
        self.sample = sample
        X, y, weights = sample.arguments
        self.weights = None if weights is None else np.asarray(weights)
        y = np.asarray(y)
        self.n = len(y)
        self.tests, self.trains = [], []
        for train, test in splitter.split(X if sample.rows else y, y, **options):
            tested, trained = self._counts(test), self._counts(train)
            self.tests.append((self._factor(tested), np.flatnonzero(tested)))
            self.trains.append(None if np.all(tested + trained == 1) else self._factor(trained))
        if not self.tests:
            raise ValueError("cv gave no splits")
        self.whole: Factor | None = None

    def _counts(self, rows: Any) -> Any:
        rows = np.asarray(rows)
        return rows.astype(np.intp) if rows.dtype == bool else np.bincount(rows, minlength=self.n)

    def _factor(self, counts: Any) -> Factor:
        """Of the rows counted so many times, read in place with the counts as weights."""
        weights = counts if self.weights is None else counts * self.weights
        if not weights.any():
            raise ValueError("cv gave a split whose training or test rows have no weight")
        rows = self.sample.rows
        if rows is None:
            return Sample(*self.sample.arguments[:2], weights).summary()
        assert rows.y
        present = counts > 0
        span = slice(int(present.argmax()), self.n - int(present[::-1].argmax()))
        weights = None if self.weights is None and np.all(counts[span] == 1) else weights[span]
        part = Rows.read(_sliced(rows.X, span), _sliced(rows.y, span), weights)
        try:
            return factor(part, FINAL_TOLERANCE)
        except ValueError:
            rows.refuse_nonfinite()  # which counts from the first row, not the fold's
            raise

    def __iter__(self) -> Iterator[tuple[Factor, Factor, Any]]:
        factors, numbers = zip(*self.tests)
        trains: Any
        if not any(self.trains) and np.all(self._counts(np.concatenate(numbers)) == 1):
            trains = all_but_each(factors)
            if sum(len(fold.root) for fold in factors) > self.sample.X.columns:
                self.whole = reduce(merge, factors)
        else:
            pairs = zip(self.trains, numbers)
            trains = (train or self._factor(1 - self._counts(test)) for train, test in pairs)
        return zip(trains, factors, numbers)


def _sliced(data: Data, span: slice) -> Data:
    """Some consecutive rows, in place."""
    blocks = []
    for block in data.blocks:
        chunks, start = [], 0
        for chunk in chunks_of(block):
            if len(part := chunk[max(span.start - start, 0) : max(span.stop - start, 0)]):
                chunks.append(part)
            start += len(chunk)
        blocks.append(chunks if len(chunks) > 1 else chunks[0])
    return Data(data.argument, blocks, (span.stop - span.start, *data.shape[1:]), data.names)

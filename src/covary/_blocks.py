"""Dask collections, and arrays beside them, cut into matching blocks and reduced in a tree.

Every argument lies on one grid whose axis 0 is the rows. The grid is cut wherever any argument
is, so a cell is a slice of one block of each and nothing has to be concatenated.
"""

import math
import operator
import re
import sys
import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple

import dask
import dask.array
import numpy as np
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.utils import parse_bytes

from ._convert import is_lazy
from ._frames import library_of
from ._input import Data, as_data
from ._types import Values

_FAN_IN = 8
_WHOLE = slice(None)
_ROW = re.compile(r"(?<=\brow )\d+")

type Axes = tuple[int | None, ...]  # the grid's axis for each of an argument's; None is not cut
type Piece = tuple[int, slice]  # along one axis: a block, and a range within it


class _UnevenPartitionsError(Exception):
    """Partitions of unknown length were paired one to one, and turned out not to match."""


class Part(NamedTuple):
    """What some consecutive rows came to."""

    rows: int
    summary: Any = None  # None if they hold no values
    fault: str | None = None  # the first error that names a row, counted from the first of these

    def checked(self) -> Any:
        if self.fault:
            raise ValueError(self.fault)
        return self.summary


def collection(values: Values, argument: str) -> Any:
    """The Dask array, DataFrame or Series that `values` is, or that xarray has wrapped."""
    values = values.data if type(values).__name__ in ("DataArray", "Variable") else values
    if not (isinstance(values, dask.array.Array) or is_frame(values)):
        raise TypeError(
            f"{argument} must be a Dask array, DataFrame or Series, not {type(values).__name__}"
        )
    return values


def is_frame(values: Any) -> bool:
    frames = sys.modules.get("dask.dataframe")  # which needs pandas, so it is not imported here
    return frames is not None and isinstance(values, frames.DataFrame | frames.Series)


def with_whole_rows(values: Any) -> Any:
    """One chunk across the columns, with the rows cut finer if that makes a block too large."""
    if is_frame(values) or values.ndim != 2 or values.numblocks[1] == 1:
        return values
    if math.isnan(values.shape[1]):
        values = values.copy().compute_chunk_sizes()
    largest = max(values.chunks[0]) * values.shape[1] * values.itemsize
    if largest > parse_bytes(dask.config.get("array.chunk-size")):
        return values.rechunk({0: "auto", 1: -1})
    return values.rechunk({1: -1})


@dataclass
class Source:
    """One argument. `blocks` is a grid of Delayed, or None if `values` is in memory."""

    argument: str
    values: Any
    chunks: list[tuple[float, ...]]
    blocks: Any = None
    member: int | None = None  # its place in each block, if frames are read together
    axes: Axes = ()
    # The labels of the whole, since a cell may hold too few of them to show that they disagree.
    names: Any = None
    index: Any = None

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(map(sum, self.chunks))

    def counted(self) -> Source:
        """With its unknown sizes found, which takes a pass over the data."""
        if not math.isnan(sum(self.shape)):
            return self
        measure = dask.delayed(partial(_block_shape, self.member))
        shapes = np.array(dask.compute(*map(measure, self.blocks.flat)))
        chunks = []
        for axis, sizes in enumerate(shapes.T):
            along = np.moveaxis(sizes.reshape(self.blocks.shape), axis, -1)
            chunks.append(tuple(along.reshape(-1, along.shape[-1])[0].tolist()))
        return replace(self, chunks=chunks)


def _block_shape(member: int | None, block: Any) -> tuple[int, ...]:
    return (block if member is None else block[member]).shape


def _together(*partitions: Any) -> tuple[Any, ...]:
    return partitions


def read(arguments: dict[str, Values], *, whole_rows: bool) -> list[Source]:
    """The arguments that are not None, as blocks that share any work their graphs share."""
    sources = []
    frames: dict[int, list[Source]] = {}
    for argument, values in arguments.items():
        if values is None:
            continue
        if not is_lazy(values):
            chunks: Any = [(size,) for size in as_data(values, argument).shape]
            held = values if library_of(values) else np.asanyarray(values)
            sources.append(Source(argument, held, chunks))
        elif is_frame(values := collection(values, argument)):
            sources.append(Source(argument, values, []))
            frames.setdefault(values.npartitions, []).append(sources[-1])
        else:
            values = with_whole_rows(values) if whole_rows else values
            blocks = values.to_delayed(optimize_graph=False)
            sources.append(Source(argument, values, list(values.chunks), blocks))
    for group in frames.values():
        # Optimised one by one, X and y from the same files would each read them.
        first, *others = (source.values for source in group)
        partitions = first.map_partitions(
            _together, *others, meta=(None, object), enforce_metadata=False
        ).to_delayed()
        for member, source in enumerate(group):
            widths = [(len(source.values.columns),)] if source.values.ndim == 2 else []
            source.chunks, source.member = [(math.nan,) * len(partitions), *widths], member
            source.blocks = np.fromiter(partitions, object).reshape(-1, *[1] * len(widths))
    return sources


def labels_of(values: Values, argument: str) -> Data:
    """An argument's labels without its values. A table's index only tells that it is pandas'.
    A Dask Series has to be read for its index, so ask only for one that lies along the columns."""
    if is_frame(values):
        if values.ndim == 1:
            index = values.index.compute()
            return Data(argument, [], (len(index),), None, index)
        data = Data(argument, [], (0, len(values.columns)), values.columns, True)
    elif is_lazy(values):
        return Data(argument, [], values.shape)
    else:
        data = as_data(values, argument)
    if len(data.shape) == 1 or data.index is None:
        return data
    return Data(argument, [], data.shape, data.names, sys.modules["pandas"].RangeIndex(0))


class Grid:
    """The cells of some sources, whose `axes` are set.

    `check` is given in-memory stand-ins of the same shapes, and raises if they do not fit.
    """

    def __init__(self, sources: list[Source], check: Callable[..., Any]) -> None:
        self.sources, self.check = sources, check
        self.ndim = 1 + max((axis or 0 for s in sources for axis in s.axes), default=0)
        if any(len(set(map(len, self._chunks(axis)))) > 1 for axis in self._unknown_axes()):
            self.sources = [source.counted() for source in sources]
        unknown = self._unknown_axes()
        check(**{source.argument: _stand_in(source, unknown) for source in self.sources})

    def _chunks(self, axis: int) -> list[tuple[float, ...]]:
        return [s.chunks[s.axes.index(axis)] for s in self.sources if axis in s.axes]

    def _unknown_axes(self) -> list[int]:
        return [axis for axis in range(self.ndim) if math.isnan(sum(map(sum, self._chunks(axis))))]

    def _counted(self) -> Grid:
        return Grid([source.counted() for source in self.sources], self.check)

    def _edges(self, axis: int) -> Any:
        cuts = [np.cumsum(sizes) for sizes in self._chunks(axis) or [(1,)]]
        return np.unique(np.concatenate([[0], *cuts]))

    def _pieces(self, axis: int) -> list[list[Piece]]:
        """For each source that has this axis, where each cell along it lies."""
        chunks = self._chunks(axis)
        if axis in self._unknown_axes():
            return [[(block, _WHOLE) for block in range(len(sizes))] for sizes in chunks]
        edges = self._edges(axis)
        if len(edges) == 1:
            return [[(0, _WHOLE)]] * len(chunks)
        pieces = []
        for own in (np.cumsum([0, *sizes]) for sizes in chunks):
            blocks = np.searchsorted(own, edges[:-1], "right") - 1
            starts, stops = edges[:-1] - own[blocks], edges[1:] - own[blocks]
            pieces.append([*zip(blocks.tolist(), map(slice, starts.tolist(), stops.tolist()))])
        return pieces

    def _graph(self, summarise: Callable[..., Any], merge: Callable[[Any, Any], Any]) -> Delayed:
        pieces = [self._pieces(axis) for axis in range(self.ndim)]
        cells, *columns = (len(along[0]) if along else 1 for along in pieces)
        plans = [
            [[(0, _WHOLE)] if axis is None else pieces[axis].pop(0) for axis in source.axes]
            for source in self.sources
        ]
        name = f"covary-{uuid.uuid4().hex}"
        tasks: dict[Any, Any] = {}

        def add(*task: Any) -> Any:
            tasks[key := (name, len(tasks))] = task
            return key

        unknown = self._unknown_axes()
        roots = []
        for column in np.ndindex(*columns):
            keys = []
            for row in range(cells):
                cuts, blocks = zip(*map(partial(_cut_of, (row, *column)), self.sources, plans))
                keys.append(add(partial(_summarise_cell, summarise, cuts, unknown), *blocks))
            while len(keys) > 1:
                groups = [keys[k : k + _FAN_IN] for k in range(0, len(keys), _FAN_IN)]
                keys = [add(partial(_merge_parts, merge), *group) for group in groups]
            roots += keys
        tasks[name] = (partial(_arrange, columns), *roots)
        inputs = [source.blocks.flat[0] for source in self.sources if source.blocks is not None]
        return Delayed(name, HighLevelGraph.from_collections(name, tasks, inputs))

    def reduce(self, summarise: Callable[..., Any], merge: Callable[[Any, Any], Any]) -> Any:
        """An object array with one `Part` for each column of cells.

        `summarise` takes a cell's arguments by name, and `merge` two of its results.
        """
        try:
            return self._graph(summarise, merge).compute()
        except _UnevenPartitionsError:
            self.sources = self._counted().sources
            return self._graph(summarise, merge).compute()

    def column(self, cell: tuple[int, ...], column: int) -> int:
        """The number, among all the series, of one that a column of cells numbers its own way."""
        unknown = self._unknown_axes()  # cut as their blocks came, the empty ones included
        bounds = [
            np.cumsum([0, *self._counted()._chunks(axis)[0]])
            if axis in unknown
            else self._edges(axis)
            for axis in range(1, self.ndim)
        ]
        starts = [edge[k] for edge, k in zip(bounds, cell)]
        within = np.unravel_index(column, [np.diff(edge)[k] for edge, k in zip(bounds, cell)])
        return int(np.ravel_multi_index(np.add(starts, within), [edge[-1] for edge in bounds]))

    def check_shapes(self) -> None:
        """Check again with every size known, which is worth a pass if no values were found."""
        self._counted()


def _stand_in(source: Source, unknown: list[int]) -> Data:
    shape = [1 if axis in unknown else size for axis, size in zip(source.axes, source.shape)]
    shape = [1 if math.isnan(size) else size for size in shape]
    values = np.broadcast_to(np.True_, shape)
    return Data(source.argument, [values], values.shape, source.names, source.index)


class _Cut(NamedTuple):
    """How a task finds one argument's share of its cell."""

    argument: str
    axes: Axes
    member: int | None
    ranges: tuple[slice, ...]
    held: Any  # the share itself, for an argument in memory


def _cut_of(cell: tuple[int, ...], source: Source, plan: list[list[Piece]]) -> tuple[_Cut, Any]:
    block, ranges = zip(*(p[0 if a is None else cell[a]] for a, p in zip(source.axes, plan)))
    cut = partial(_Cut, source.argument, source.axes, source.member, ranges)
    if source.blocks is None:
        return cut(_sliced(source.values, ranges, source.argument)), None
    return cut(None), source.blocks[block].key


def _sliced(values: Any, ranges: tuple[slice, ...], argument: str) -> Any:
    if all(part == _WHOLE for part in ranges[1:]):
        return values if ranges[0] == _WHOLE else getattr(values, "iloc", values)[ranges[0]]
    if library_of(values) in ("polars", "pyarrow"):
        array = as_data(values[ranges[0]], argument).array()[:, ranges[1]]
        return Data(argument, [array], array.shape)
    return getattr(values, "iloc", values)[ranges]


def _summarise_cell(
    summarise: Callable[..., Any], cuts: tuple[_Cut, ...], unknown: list[int], *blocks: Any
) -> Part:
    cell = {}
    sizes: dict[int | None, set[int]] = {}
    for cut, block in zip(cuts, blocks):
        values = cut.held
        if values is None:
            block = block if cut.member is None else block[cut.member]
            values = _sliced(block, cut.ranges, cut.argument)
        data = cell[cut.argument] = as_data(values, cut.argument)
        for axis, size in zip(cut.axes, data.shape):
            sizes.setdefault(axis, set()).add(size)
    if any(len(sizes[axis]) > 1 for axis in unknown):
        raise _UnevenPartitionsError("the partitions differ in length, and will be counted")
    rows = max(sizes[0])
    if any(0 in data.shape for data in cell.values()):
        return Part(rows)
    try:
        return Part(rows, summarise(**cell))
    except ValueError as error:
        if not _ROW.search(str(error)):
            raise
        # Only the merge can tell how many rows come before these.
        return Part(rows, fault=str(error))


def _merge_parts(merge: Callable[[Any, Any], Any], *parts: Part) -> Part:
    rows = 0
    for part in parts:
        if part.fault:
            return Part(rows, fault=renumbered(part.fault, _ROW, partial(operator.add, rows)))
        rows += part.rows
    summaries = [part.summary for part in parts if part.summary is not None]
    return Part(rows, reduce(merge, summaries) if summaries else None)


def renumbered(message: str, number: re.Pattern[str], change: Callable[[int], Any]) -> str:
    return number.sub(lambda found: str(change(int(found[0]))), message, count=1)


def _arrange(shape: list[int], *parts: Part) -> Any:
    return np.fromiter(parts, object).reshape(shape)

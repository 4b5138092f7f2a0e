"""The file that `Moments.save` writes. docs/pipelines.md describes the format."""

import math
import os
from typing import Any

import numpy as np

from ._factor import Factor
from ._gaps import NAN_POLICIES

FORMAT = "covary.Moments"
VERSION = 1

_VECTORS = ("origin", "offset", "rounding")

Path = str | os.PathLike[str]


def write(path: Path, nan_policy: str, summary: Factor | None, layout: Any) -> None:
    import json
    import uuid

    header = json.dumps({"nan_policy": nan_policy, "layout": layout}, default=_plain_name)
    arrays: dict[str, Any] = {"format": FORMAT, "version": VERSION, "header": header}
    arrays |= summary._asdict() if summary else {}
    partial = f"{os.fsdecode(path)}.{uuid.uuid4().hex}.partial"
    try:
        with open(partial, "xb") as file:
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    finally:
        if os.path.exists(partial):
            os.remove(partial)


def _plain_name(name: Any) -> Any:
    if isinstance(name, np.integer | np.floating | np.bool_):
        return name.item()
    raise TypeError(f"cannot save the column name {name!r}: use text, numbers or tuples of them")


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value


def read(path: Path) -> tuple[Any, Factor | None, Any]:
    """The NaN policy, the factor and the layout's fields."""
    with open(path, "rb") as file:
        try:
            with np.load(file, allow_pickle=False) as archive:
                if archive["format"].item() != FORMAT:
                    raise ValueError("it has another format")
                if (version := int(archive["version"])) <= VERSION:
                    return _parse(archive)
        except Exception as error:  # zipfile, zlib, json and NumPy each have their own
            raise ValueError(
                f"{os.fspath(path)} is damaged, or was not written by Moments.save "
                f"({type(error).__name__}: {str(error).split('.')[0]})"
            ) from error
    raise ValueError(
        f"{os.fspath(path)} has format version {version}, and this covary reads up to {VERSION}; "
        "upgrade covary"
    )


def _parse(archive: Any) -> tuple[Any, Factor | None, Any]:
    import json

    header = json.loads(archive["header"].item())
    nan_policy, stored = header["nan_policy"], header["layout"]
    if nan_policy not in NAN_POLICIES:
        raise ValueError("its nan_policy is unknown")
    if stored is None:
        return nan_policy, None, None
    layout = {key: _as_tuples(stored[key]) for key in ("x_shape", "y_shape", "labelled")}
    for key in ("names", "target_names"):
        layout[key] = stored[key] and list(_as_tuples(stored[key]))
    totals = int(archive["n"]), float(archive["weight"]), float(archive["divisor"])
    arrays = {name: archive[name].astype(np.float64) for name in ("root", *_VECTORS)}
    summary = Factor(*totals, **arrays)
    p, k = (math.prod(layout[key] or ()) for key in ("x_shape", "y_shape"))
    columns = (p if layout["y_shape"] is None else p + k,)
    shapes = {summary.root.shape[1:], *(getattr(summary, name).shape for name in _VECTORS)}
    if shapes != {columns} or len(summary.root) > columns[0] or not summary.weight > 0:
        raise ValueError("its arrays do not fit together")
    return nan_policy, summary, layout

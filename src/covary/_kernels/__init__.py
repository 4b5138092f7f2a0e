"""The compiled kernels, from the best instruction set that this machine can run."""

import os
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from . import cpu

if TYPE_CHECKING:
    from .kernels import *  # noqa: F403

_FEATURE_LEVELS = {"baseline": 1, "avx2": 3, "avx512": 4}

instruction_set: str


def supported() -> list[str]:
    """The instruction sets that were built and that this machine can run, best last."""
    return [
        name
        for name, level in _FEATURE_LEVELS.items()
        if level <= cpu.level() and find_spec(f"{__name__}.{name}")
    ]


def use(name: str) -> None:
    """Make one build's kernels the names of this package."""
    if name not in supported():
        raise ImportError(
            f"COVARY_ISA={name!r} cannot run on this machine; choose from {', '.join(supported())}"
        )
    kernels = vars(import_module(f"{__name__}.{name}"))
    globals().update({key: kernels[key] for key in kernels if key[0] != "_"}, instruction_set=name)


use(os.environ.get("COVARY_ISA") or supported()[-1])

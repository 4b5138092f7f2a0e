"""Checks of options and scalar arguments."""

import math
from typing import Any

import numpy as np

NUMBERS = (int, float, np.integer, np.floating)


def check_choice(argument: str, value: Any, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(
            f"{argument} must be one of {', '.join(map(repr, choices))}, not {value!r}"
        )


def check_number(argument: str, value: Any, *, positive: bool = False) -> float:
    """A finite number that is not negative."""
    if not isinstance(value, NUMBERS) or type(value) is np.timedelta64:
        raise TypeError(f"{argument} must be a number, not {value!r}")
    if not 0 <= value < math.inf or (positive and value == 0):
        least = "positive" if positive else "not negative"
        raise ValueError(f"{argument} must be finite and {least}, not {value}")
    return float(value)


def check_count(argument: str, value: Any, *, positive: bool = False) -> int:
    """A whole number that is not negative. 1e5 will do."""
    if check_number(argument, value, positive=positive) % 1:
        raise ValueError(f"{argument} must be a whole number, not {value}")
    return int(value)

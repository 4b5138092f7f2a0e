"""What this installation runs on."""

from . import _kernels


def show_config() -> None:
    """Print the versions, the instruction set in use and the number of threads.

    Examples
    --------
    >>> covary.show_config()  # doctest: +ELLIPSIS
    covary ...
    instruction set: ...
    threads: ...
    """
    import platform
    from importlib.metadata import version

    print(
        f"covary {_kernels.VERSION} (Python {platform.python_version()}, "
        f"NumPy {version('numpy')}, SciPy {version('scipy')}, {platform.machine()})\n"
        f"instruction set: {_kernels.instruction_set}, {_kernels.VECTOR_LANES} float64 lanes "
        f"(available: {', '.join(_kernels.supported())})\n"
        f"threads: {_kernels.thread_count()}"
    )

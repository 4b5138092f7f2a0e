"""What the processor can run. Built for the baseline, so safe to import anywhere."""

cdef extern from "cpu.h":
    int feature_level()


def level():
    """The x86-64 feature level: 3 for AVX2, 4 for AVX-512, otherwise 1."""
    return feature_level()

# build: each instruction set
"""Evaluates features and cascades on windows, a vector of them at a time.

In an image the lanes are neighbouring windows, and in a stack of patches they are neighbouring
patches. Either way they read neighbouring cells of a table, so one set of kernels serves both.
"""

include "pixels.pxi"
include "tables.pxi"
include "features.pxi"
include "stages.pxi"
include "scan.pxi"
include "patches.pxi"

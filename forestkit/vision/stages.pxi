# A cascade's stages, run on whichever windows are left.

import numpy as np

from forestkit.vision._records import NODE

cimport cython
from libc.stdint cimport int32_t, uint8_t, uint32_t
from libc.string cimport memcpy

from forestkit._native.singles cimport (
    SINGLES, below, f32s, f64s, half_of_floats, look_up, pick, splat_double, splat_float,
    store_doubles, u32s,
)
from forestkit._native.vector cimport lowest_bit

# NODE of _records.py.
cdef struct Node:
    Feature feature
    float threshold
    uint32_t[8] patterns
    int32_t[2] children
    float[2] leaves

# A node as the kernel reads it. Lanes cannot branch, so all of a tree's nodes are evaluated, last
# to first, and each leaves its outcome in a slot for its parent.
cdef struct Test:
    Probe probe
    float threshold
    uint32_t[8] patterns
    float[2] leaves
    uint8_t[2] children
    uint8_t slot

# A vector of windows from some cell on, with a bit for each that is still in the running.
cdef struct Run:
    size_t cell
    unsigned alive

cdef enum:
    ABREAST = 4  # runs that go through a stage together, and share the reading of its tests
    ALL_LANES = (1 << SINGLES) - 1


@cython.final
cdef class Stages:
    """A window and its stages, in flat arrays. Nothing writes to it, so threads share it."""

    cdef readonly object window, stages
    cdef readonly bint has_tilted
    cdef bint is_lbp, needs_contrast
    cdef const uint8_t[::1] nodes
    cdef const uint8_t[::1] slots
    cdef const Py_ssize_t[::1] starts
    cdef const float[::1] thresholds

    def __init__(self, window, stages):
        trees = [tree for stage in stages for tree in stage.trees]
        nodes = np.frombuffer(b"".join([tree[::-1].tobytes() for tree in trees]), NODE)
        self.window, self.stages, self.nodes = window, stages, nodes.view(np.uint8)
        self.slots = bytes([slot for tree in trees for slot in reversed(range(len(tree)))])
        self.starts = np.cumsum([0] + [sum(map(len, stage.trees)) for stage in stages])
        self.thresholds = np.float32([stage.threshold for stage in stages]) - np.float32(1e-5)
        self.is_lbp, self.has_tilted = window.kind == "lbp", nodes["feature"]["tilted"].any()
        self.needs_contrast = not self.is_lbp or window.min_contrast > 0


@cython.final
cdef class Sieve:
    """Stages, placed on tables of one layout."""

    cdef Stages stages
    cdef size_t n_stages
    cdef Layout layout
    cdef Gauge gauge
    cdef uint8_t[::1] memory
    cdef Test* tests

    def __init__(self, Stages stages, Layout layout):
        cdef Node* node
        cdef Test* test
        cdef size_t i, side
        self.stages, self.n_stages, self.layout = stages, len(stages.thresholds), layout
        self.gauge = place_gauge(&layout, stages.window)
        self.memory = np.empty((len(stages.slots) + 1) * sizeof(Test), np.uint8)
        self.tests = <Test*>&self.memory[0]
        for i in range(stages.slots.shape[0]):
            node, test = <Node*>&stages.nodes[i * sizeof(Node)], &self.tests[i]
            place_feature(&layout, &node.feature, stages.is_lbp, &test.probe)
            test.threshold, test.slot = node.threshold, stages.slots[i]
            memcpy(test.patterns, &node.patterns[0], sizeof(test.patterns))
            for side in range(2):
                test.leaves[side], test.children[side] = node.leaves[side], node.children[side]

    cdef inline unsigned admit(self, uint32_t* window) noexcept nogil:
        return normalise(window, &self.gauge) if self.stages.needs_contrast else ALL_LANES

    cdef void sift(
        self, size_t stage, const uint32_t* table, Run* runs, size_t n_runs, double* sums
    ) noexcept nogil:
        """Clear the bits of the windows that fail. `sums`, unless NULL, gets every lane's sum."""
        cdef const Test* first = self.tests + self.stages.starts[stage]
        cdef const Test* stop = self.tests + self.stages.starts[stage + 1]
        cdef double threshold = self.stages.thresholds[stage]
        cdef const uint32_t* windows[ABREAST]
        cdef f64s totals[ABREAST][2]
        cdef size_t start, i
        for start from 0 <= start < n_runs by ABREAST:
            for i in range(ABREAST):
                windows[i] = table + runs[min(start + i, n_runs - 1)].cell
            if self.stages.is_lbp:
                add_trees(first, stop, windows, 0, True, totals)
            else:
                add_trees(first, stop, windows, self.gauge.norms, False, totals)
            for i in range(min(<size_t>ABREAST, n_runs - start)):
                runs[start + i].alive &= ~lanes_below(totals[i][0], totals[i][1], threshold)
                if sums != NULL:
                    store_doubles(sums + (start + i) * SINGLES, totals[i][0])
                    store_doubles(sums + (start + i) * SINGLES + SINGLES // 2, totals[i][1])


cdef inline void add_trees(
    const Test* test, const Test* stop, const uint32_t** windows, size_t norms, bint is_lbp,
    f64s result[ABREAST][2],
) noexcept nogil:
    cdef f32s slots[256][ABREAST]
    cdef f64s totals[ABREAST][2]
    cdef u32s[ABREAST] left
    cdef f32s outcome
    cdef size_t i
    for i in range(ABREAST):
        totals[i][0] = totals[i][1] = splat_double(0)
    while test < stop:
        if is_lbp:
            for i in range(ABREAST):
                left[i] = look_up(test.patterns, lbp_pattern(windows[i], &test.probe))
        elif test.probe.weights[2] != 0:
            test_haar(test, windows, norms, True, left)
        else:
            test_haar(test, windows, norms, False, left)
        for i in range(ABREAST):
            outcome = pick(
                left[i],
                slots[test.children[0]][i] if test.children[0] else splat_float(test.leaves[0]),
                slots[test.children[1]][i] if test.children[1] else splat_float(test.leaves[1]),
            )
            if test.slot:
                slots[test.slot][i] = outcome
            else:
                totals[i][0] += half_of_floats(outcome, 0)
                totals[i][1] += half_of_floats(outcome, 1)
        test += 1
    for i in range(ABREAST):
        result[i][0], result[i][1] = totals[i][0], totals[i][1]


cdef inline void test_haar(
    const Test* test, const uint32_t** windows, size_t norms, bint has_third, u32s* left
) noexcept nogil:
    cdef size_t i
    for i in range(ABREAST):
        left[i] = below(
            haar_value(windows[i], &test.probe, norms, has_third), splat_float(test.threshold)
        )


cdef size_t close_ranks(Run* runs, size_t n_runs) noexcept nogil:
    """Cover the windows that are left with the fewest runs, and return how many those are."""
    cdef Run last = Run(0, 0), run
    cdef size_t n = 0, i, gap
    cdef unsigned spread
    for i in range(n_runs):
        run = runs[i]
        if not run.alive:
            continue
        gap = run.cell - last.cell
        if n and gap < SINGLES:
            spread = run.alive << gap
            runs[n - 1].alive |= spread & ALL_LANES
            run = Run(last.cell + SINGLES, spread >> SINGLES)
            if not run.alive:
                continue
        gap = lowest_bit(run.alive)
        last = runs[n] = Run(run.cell + gap, run.alive >> gap)
        n += 1
    return n

# How a fit's features and rows are dealt to the workers that build its histograms.

import numpy as np

from forestkit._engine.sharing import most_leaves

cimport cython
from libc.stdint cimport uint64_t

from forestkit._native._team cimport Team

# A run of features that one worker scans. It has a Histogram of its own in each node's block.
cdef struct Portion:
    size_t first_feature, stop_feature
    size_t offset  # in the block, in bytes
    size_t n_slots
    size_t first_level_slot  # features that split on sets come last, from here on
    uint64_t* tags


@cython.final
cdef class Plan:
    """Read-only once made, so the builders of a fit share one."""

    cdef Source source
    cdef Arena arena
    cdef readonly size_t n_workers
    cdef readonly bint by_rows
    cdef list layouts  # what each worker adds up
    cdef Portion* portions
    cdef size_t* first_slots  # of each feature, within its portion
    cdef size_t block_bytes, n_slots
    cdef double adds_per_row
    cdef double min_kept_rows  # below this, a node's children are added up faster than subtracted

    def __init__(self, Source source, limits, sharing, Team team):
        self.source, self.arena = source, Arena()
        self.n_workers, self.by_rows = sharing.n_workers, sharing.by_rows
        self.portions = <Portion*>self.arena.take(self.n_workers * sizeof(Portion))
        self.first_slots = <size_t*>self.arena.take(8 * source.n_features)
        n_codes = source.n_codes
        node_rows = 2 * source.n_rows // most_leaves(limits, source.n_rows)
        adds = np.minimum(np.log2(n_codes) / 5, source.densities)
        costs = n_codes if self.by_rows else n_codes + adds * node_rows / 4
        shares = costs.sum() * np.arange(self.n_workers + 1) / self.n_workers
        starts = (costs.cumsum() - costs / 2).searchsorted(shares).tolist()
        starts[self.n_workers] = source.n_features
        if sharing.is_one_portion:
            starts[1:] = [source.n_features] * self.n_workers
        runs = [range(start, stop) for start, stop in zip(starts, starts[1:])]
        # A pool writes to the first line of its spare blocks.
        self.block_bytes = CACHE_LINE
        for worker, run in enumerate(runs):
            self.place(&self.portions[worker], run.start, run.stop)
        if self.by_rows:
            self.layouts = [Layout(source, range(source.n_features), node_rows, team)] * len(runs)
        else:
            self.layouts = [Layout(source, run, node_rows, team) for run in runs]
        self.adds_per_row = sum([layout.adds_per_row for layout in set(self.layouts)])
        self.n_slots = n_codes.sum()
        self.min_kept_rows = self.n_slots / max(self.adds_per_row, 1)

    cdef int place(self, Portion* portion, size_t first, size_t stop) except -1:
        # Some zeros lead, as the slots before the first.
        cdef size_t n_slots = 8, f, code
        cdef size_t[2] starts
        cdef uint8_t on_sets
        for on_sets in range(2):
            starts[on_sets] = n_slots
            for f in range(first, stop):
                if self.source.features[f].splits_on_sets == on_sets:
                    self.first_slots[f] = n_slots
                    n_slots += count_codes(&self.source.features[f])
        n_slots = round_up(n_slots, 16) + 8
        portion[0] = Portion(
            first, stop, self.block_bytes, n_slots, starts[1],
            <uint64_t*>self.arena.take(8 * n_slots),
        )
        self.block_bytes += round_up(
            sizeof(Histogram) + 8 * HISTOGRAM_WIDTH * n_slots, 2 * CACHE_LINE
        )
        for f in range(first, stop):
            for code in range(count_codes(&self.source.features[f])):
                portion.tags[self.first_slots[f] + code] = make_tag(f, code)
        return 0

# Windows that were cut out for training: which of them pass a cascade, and their features' codes.

import numpy as np

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport uint8_t, uint16_t, uint32_t

from forestkit._native.singles cimport (
    SINGLES, below, f32s, pick, splat_float, store_cells, store_floats, truncate,
)

cdef enum:
    MAX_STACKED = 128

ctypedef fused Code:
    uint8_t
    uint16_t


cdef inline f32s least_of(f32s a, f32s b) noexcept nogil:
    return pick(below(a, b), a, b)


cdef inline f32s greatest_of(f32s a, f32s b) noexcept nogil:
    return pick(below(a, b), b, a)


@cython.final
cdef class Stack:
    """The tables of up to 128 patches, interleaved cell by cell."""

    cdef Layout layout
    cdef size_t n, n_runs, norms
    cdef uint32_t[::1] table
    cdef Run runs[MAX_STACKED]

    def __init__(self, const uint8_t[:, :, ::1] patches, window, bint with_tilted):
        cdef size_t height = patches.shape[1], width = patches.shape[2], i, y
        self.n, self.n_runs = len(patches), (len(patches) + SINGLES - 1) // SINGLES
        if not 0 < self.n <= MAX_STACKED or (width, height) != window[:2]:
            raise ValueError(f"A stack takes 1 to {MAX_STACKED} patches of its window's size.")
        cdef size_t n_lanes = self.n_runs * SINGLES, stride = (n_lanes // 16 + 1 | 1) * 16
        self.layout = Layout((height + 1) * (width + 1) * stride, (width + 1) * stride, stride, 0)
        self.table = np.empty((TILTED + with_tilted) * self.layout.plane_stride, np.uint32)
        cdef Integrator integrator = Integrator(self.layout, width, height, True, with_tilted)
        cdef Gauge gauge = place_gauge(&self.layout, window)
        self.norms = gauge.norms
        with nogil:
            for i in range(n_lanes):
                integrator.begin(&self.table[i])
                for y in range(height):
                    integrator.add_row(&patches[min(i, self.n - 1), y, 0])
            for i in range(self.n_runs):
                self.runs[i] = Run(i * SINGLES, normalise(&self.table[i * SINGLES], &gauge))

    def passes(self, Stages stages):
        """Which patches have contrast enough, and pass all stages."""
        cdef Sieve sieve = Sieve(stages, self.layout)
        cdef uint8_t[::1] passed = np.empty(self.n, np.uint8)
        cdef size_t i
        with nogil:
            for i in range(sieve.n_stages):
                sieve.sift(i, &self.table[0], self.runs, self.n_runs, NULL)
            for i in range(self.n):
                passed[i] = self.runs[i // SINGLES].alive >> i % SINGLES & 1
        return np.asarray(passed).view(bool)

    def measure(self, features, float[:, ::1] ranges):
        """Widen each Haar feature's range, a least and a greatest value, to hold these patches."""
        cdef uint8_t[::1] memory = features.view(np.uint8)
        cdef float[2][SINGLES] lanes
        cdef Probe probe
        cdef f32s value, low, high
        cdef size_t f, i
        with nogil:
            for f in range(ranges.shape[0]):
                place_feature(&self.layout, <Feature*>&memory[0] + f, False, &probe)
                low, high = splat_float(INFINITY), splat_float(-INFINITY)
                for i in range(self.n_runs):
                    value = haar_value(&self.table[i * SINGLES], &probe, self.norms, True)
                    low, high = least_of(low, value), greatest_of(high, value)
                store_floats(lanes[0], low)
                store_floats(lanes[1], high)
                for i in range(SINGLES):
                    ranges[f, 0] = min(ranges[f, 0], lanes[0][i])
                    ranges[f, 1] = max(ranges[f, 1], lanes[1][i])

    def code(self, features, const float[:, ::1] bins, size_t n_bins, Code[:, :] codes):
        """Fill a row of `codes` for each feature.

        A Haar feature's bins are where the first starts, and how many make a unit. An LBP feature
        has None, as its pattern is its code.
        """
        cdef uint8_t[::1] memory = features.view(np.uint8)
        cdef bint is_lbp = bins is None
        cdef const uint32_t* table = &self.table[0]
        cdef uint32_t[MAX_STACKED] wide
        cdef Code* row
        cdef Probe probe
        cdef size_t n = self.n, f, i
        with nogil:
            for f in range(codes.shape[0]):
                place_feature(&self.layout, <Feature*>&memory[0] + f, is_lbp, &probe)
                if is_lbp:
                    for i from 0 <= i < n by SINGLES:
                        store_cells(wide + i, lbp_pattern(table + i, &probe))
                elif probe.weights[2] != 0:
                    bin_values(table, n, &probe, self.norms, True, &bins[f, 0], n_bins, wide)
                else:
                    bin_values(table, n, &probe, self.norms, False, &bins[f, 0], n_bins, wide)
                row = &codes[f, 0]
                for i in range(n):
                    row[i] = wide[i]


cdef inline void bin_values(
    const uint32_t* table, size_t n, const Probe* probe, size_t norms, bint has_third,
    const float* bins, size_t n_bins, uint32_t* codes,
) noexcept nogil:
    cdef f32s start = splat_float(bins[0]), scale = splat_float(bins[1]), place
    cdef Probe own = probe[0]  # which no store can touch, so that it stays in registers
    cdef size_t i
    for i from 0 <= i < n by SINGLES:
        place = (haar_value(table + i, &own, norms, has_third) - start) * scale
        place = least_of(greatest_of(place, splat_float(0)), splat_float(n_bins - 1))
        store_cells(codes + i, truncate(place))

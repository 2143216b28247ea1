# Scanning an image, one band of a pyramid's level at a time.

import numpy as np

cimport cython
from libc.stdint cimport int64_t, uint8_t, uint32_t

from forestkit._native.singles cimport SINGLES
from forestkit._native.vector cimport lowest_bit, popcount

cdef enum:
    EVEN_LANES = 0x5555
    ROWS_AT_ONCE = 8  # of windows: their part of the table stays in the cache for all stages


cdef inline unsigned skipped_lanes(unsigned failed, unsigned carry) noexcept nogil:
    """OpenCV skips the window after one that it saw fail the first stage.

    So along a row of failures every other one is skipped, and an addition finds out whether the
    row starts on an odd lane. The bit beyond the last lane is the next run's carry.
    """
    failed &= ~carry
    cdef unsigned following = failed << 1 | carry
    cdef unsigned odd_starts = failed & ~following & ~EVEN_LANES
    return (EVEN_LANES ^ (odd_starts + failed) << 1) & following


@cython.final
cdef class Scanner:
    """Scans levels of one step, in bands up to some size. Threads share it."""

    cdef Sieve sieve
    cdef size_t step, n_cells

    def __init__(self, Stages stages, size_t step, size_t max_width, size_t max_rows):
        # An odd number of cache lines, so that rows do not compete for sets.
        cdef size_t row_stride = ((max_width + 2 + 15) // 16 | 1) * 16
        cdef size_t height = (max_rows - 1) * step + stages.window.height
        cdef Layout layout = Layout(
            row_stride * (height + 1) + 16, row_stride, 1, row_stride // 2 if step == 2 else 0
        )
        self.sieve, self.step = Sieve(stages, layout), step
        self.n_cells = layout.plane_stride * (
            TILTED + 1 if stages.has_tilted else NORMS + 1 if stages.needs_contrast else SUMS + 1
        )

    def scan(self, image, level, size_t first_row, size_t n_rows):
        """The x, y of the windows that pass, and by how much each passes the last stage."""
        cdef Stages stages = self.sieve.stages
        cdef size_t width = level.width, n_columns = level.n_columns, top = first_row * self.step
        cdef size_t window_height = stages.window.height, row, stop, n_runs = 0
        cdef Resampler resampler = Resampler(image, width, level.height)
        cdef Integrator integrator = Integrator(
            self.sieve.layout, width, (n_rows - 1) * self.step + window_height,
            stages.needs_contrast, stages.has_tilted,
        )
        cdef bytearray line = bytearray(width)
        cdef uint32_t[::1] table = np.empty(self.n_cells, np.uint32)
        cdef bytearray memory = bytearray(
            (n_rows + ROWS_AT_ONCE) * (n_columns // SINGLES + 1) * sizeof(Run)
        )
        cdef uint8_t* pixels = line
        cdef Run* runs = <Run*><char*>memory
        with nogil:
            integrator.begin(&table[0])
            for row from 0 <= row < n_rows by ROWS_AT_ONCE:
                stop = min(row + ROWS_AT_ONCE, n_rows)
                while integrator.y < (stop - 1) * self.step + window_height:
                    resampler.read(0, top + integrator.y, width, pixels)
                    integrator.add_row(pixels)
                n_runs += self.scan_rows(&table[0], row, stop, n_columns, runs + n_runs)
        return self.report(&table[0], runs, n_runs, top)

    cdef size_t scan_rows(
        self, uint32_t* table, size_t start, size_t stop, size_t n_columns, Run* runs
    ) noexcept nogil:
        cdef size_t n_runs = 0, row, stage
        for row in range(start, stop):
            n_runs += self.enter(
                table, cell_at(&self.sieve.layout, SUMS, 0, row * self.step), n_columns,
                runs + n_runs,
            )
        for stage in range(1, self.sieve.n_stages):
            self.sieve.sift(stage, table, runs, n_runs, NULL)
            n_runs = close_ranks(runs, n_runs)
        return n_runs

    cdef size_t enter(
        self, uint32_t* table, size_t first_cell, size_t n_columns, Run* runs
    ) noexcept nogil:
        """Put a row of windows through the test of contrast and the first stage."""
        cdef size_t n_runs = 0, column, i
        cdef unsigned admitted, skipped = 0
        for column from 0 <= column < n_columns by SINGLES:
            admitted = self.sieve.admit(table + first_cell + column)
            admitted &= (1u << min(n_columns - column, <size_t>SINGLES)) - 1
            # The upper bits, which no stage clears, remember who was admitted.
            runs[n_runs] = Run(first_cell + column, admitted | admitted << SINGLES)
            n_runs += admitted != 0
        if self.sieve.n_stages:
            self.sieve.sift(0, table, runs, n_runs, NULL)
        for i in range(n_runs):
            if i and runs[i].cell != runs[i - 1].cell + SINGLES:
                skipped = 0
            skipped = skipped_lanes(runs[i].alive >> SINGLES & ~runs[i].alive, skipped >> SINGLES)
            runs[i].alive &= ALL_LANES & ~skipped
        return close_ranks(runs, n_runs)

    cdef tuple report(self, const uint32_t* table, Run* runs, size_t n_runs, size_t top):
        cdef size_t last = self.sieve.n_stages - 1, stride = self.sieve.layout.row_stride
        cdef size_t n = 0, i, lane
        cdef unsigned alive
        for i in range(n_runs):
            n += popcount(runs[i].alive)
        found = np.empty((n, 2), np.int64), np.zeros(n)
        if not n:
            return found
        cdef int64_t[:, ::1] corners = found[0]
        cdef double[::1] margins = found[1]
        cdef double[SINGLES] sums
        with nogil:
            n = 0
            for i in range(n_runs):
                alive = runs[i].alive
                if self.sieve.n_stages:
                    self.sieve.sift(last, table, runs + i, 1, sums)
                while alive:
                    lane, alive = lowest_bit(alive), alive & alive - 1
                    corners[n, 0] = (runs[i].cell % stride + lane) * self.step
                    corners[n, 1] = runs[i].cell // stride + top
                    if self.sieve.n_stages:
                        margins[n] = sums[lane] - self.sieve.stages.thresholds[last]
                    n += 1
        return found

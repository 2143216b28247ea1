# Integral images. Their cells wrap around, which no rectangle of a window notices.

import numpy as np

cimport cython
from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memset

# A table has these planes. NORMS holds no sums, but a float for the window that starts there.
cdef enum:
    SUMS, SQUARES, NORMS, TILTED

# Where the cells lie. Windows that are two pixels apart become neighbours in memory when the odd
# columns are kept behind the even ones.
cdef struct Layout:
    size_t plane_stride, row_stride, column_stride
    size_t odd_columns  # where they start; 0 if they are not kept apart


cdef inline size_t cell_at(const Layout* layout, size_t plane, size_t x, size_t y) noexcept nogil:
    return plane * layout.plane_stride + y * layout.row_stride + (
        x // 2 + x % 2 * layout.odd_columns if layout.odd_columns else x * layout.column_stride
    )


cdef inline void lay_row(
    const Layout* layout, const uint32_t* values, size_t n, uint32_t* row
) noexcept nogil:
    cdef uint32_t* odd = row + layout.odd_columns
    cdef size_t x, stride = layout.column_stride
    if layout.odd_columns:
        for x in range((n + 1) // 2):
            row[x], odd[x] = values[2 * x], values[2 * x + 1]
    else:
        for x in range(n):
            row[x * stride] = values[x]


cdef inline void add_to(uint32_t* totals, const uint32_t* values, size_t n) noexcept nogil:
    cdef size_t x
    for x in range(n):
        totals[x] += values[x]


# An integrator's working rows.
cdef enum:
    ROW_SUMS, ROW_SQUARES, ALL_SUMS, ALL_SQUARES, RISING, FALLING, N_WORKING_ROWS


@cython.final
cdef class Integrator:
    """Fills a table from the rows of an image, top to bottom."""

    cdef Layout layout
    cdef size_t width, height, y
    cdef bint with_squares, with_tilted
    cdef uint32_t[:, ::1] work
    cdef uint32_t* table

    def __init__(
        self, Layout layout, size_t width, size_t height, bint with_squares, bint with_tilted
    ):
        self.layout, self.width, self.height = layout, width, height
        self.with_squares, self.with_tilted = with_squares, with_tilted
        self.work = np.empty((N_WORKING_ROWS, width + height + 2), np.uint32)

    cdef void begin(self, uint32_t* table) noexcept nogil:
        memset(&self.work[0, 0], 0, N_WORKING_ROWS * self.work.strides[0])
        self.table, self.y = table, 0
        self.write_row()

    cdef void add_row(self, const uint8_t* pixels) noexcept nogil:
        cdef uint32_t* sums = &self.work[ROW_SUMS, 1]
        cdef uint32_t* squares = &self.work[ROW_SQUARES, 1]
        cdef uint32_t total = 0, squared = 0, pixel
        cdef size_t x
        if self.with_squares:
            for x in range(self.width):
                pixel = pixels[x]
                total, squared = total + pixel, squared + pixel * pixel
                sums[x], squares[x] = total, squared
        else:
            for x in range(self.width):
                total += pixels[x]
                sums[x] = total
        self.y += 1
        self.write_row()

    cdef void write_row(self) noexcept nogil:
        cdef size_t n = self.width + 1, x
        cdef uint32_t* sums = &self.work[ROW_SUMS, 0]
        add_to(&self.work[ALL_SUMS, 0], sums, n)
        self.lay(SUMS, ALL_SUMS)
        if self.with_squares:
            add_to(&self.work[ALL_SQUARES, 0], &self.work[ROW_SQUARES, 0], n)
            self.lay(SQUARES, ALL_SQUARES)
        if not self.with_tilted:
            return
        # The triangle above a point is what lies left of its rising edge, less what lies left of
        # its falling one. What these miss beyond the image cancels between a rectangle's corners.
        cdef uint32_t* rising = &self.work[RISING, self.y]
        cdef uint32_t* falling = &self.work[FALLING, self.height - self.y]
        add_to(rising, sums, n)
        add_to(falling + 1, sums, n - 1)
        for x in range(n):
            sums[x] = rising[x] - falling[x]
        self.lay(TILTED, ROW_SUMS)
        sums[0] = 0

    cdef inline void lay(self, size_t plane, size_t row) noexcept nogil:
        lay_row(
            &self.layout, &self.work[row, 0], self.width + 1,
            self.table + cell_at(&self.layout, plane, 0, self.y),
        )

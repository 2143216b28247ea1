# Haar features, local binary patterns and contrast, for a vector of windows.

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint32_t

from forestkit._native.singles cimport (
    SINGLES, below, below_doubles, below_signed, f32s, f64s, half_bits, half_of_cells,
    half_of_floats, join_halves, load_cells, load_floats, once, pick, splat_double, splat_float,
    square_root, store_floats, to_floats, u32s,
)

# FEATURE of _records.py.
cdef struct Feature:
    int32_t[3][4] rects
    float[3] weights
    int32_t tilted

# A feature as the kernels read it: the cells at its corners, counted from the window's first.
cdef struct Probe:
    size_t[16] corners
    float[3] weights


cdef inline void place_rectangle(
    const Layout* layout, size_t plane, size_t x, size_t y, size_t w, size_t h, size_t* corners
) noexcept nogil:
    corners[0] = cell_at(layout, plane, x, y)
    if plane == TILTED:
        corners[1] = cell_at(layout, plane, x - h, y + h)
        corners[2] = cell_at(layout, plane, x + w, y + w)
        corners[3] = cell_at(layout, plane, x + w - h, y + w + h)
    else:
        corners[1] = cell_at(layout, plane, x + w, y)
        corners[2] = cell_at(layout, plane, x, y + h)
        corners[3] = cell_at(layout, plane, x + w, y + h)


cdef void place_feature(
    const Layout* layout, Feature* feature, bint is_lbp, Probe* probe
) noexcept nogil:
    cdef const int32_t* rect = &feature.rects[0][0]
    cdef size_t i
    if is_lbp:
        for i in range(16):
            probe.corners[i] = cell_at(
                layout, SUMS, rect[0] + i % 4 * rect[2], rect[1] + i // 4 * rect[3]
            )
        return
    for i in range(3):
        rect, probe.weights[i] = &feature.rects[i][0], feature.weights[i]
        place_rectangle(
            layout, TILTED if feature.tilted else SUMS, rect[0], rect[1], rect[2], rect[3],
            &probe.corners[4 * i],
        )


cdef inline u32s rectangle_sum(const uint32_t* window, const size_t* corners) noexcept nogil:
    return (
        load_cells(window + corners[0]) - load_cells(window + corners[1])
        - load_cells(window + corners[2]) + load_cells(window + corners[3])
    )


cdef inline f32s haar_value(
    const uint32_t* window, const Probe* probe, size_t norms, bint has_third
) noexcept nogil:
    cdef f32s value = (
        to_floats(rectangle_sum(window, &probe.corners[0])) * probe.weights[0]
        + to_floats(rectangle_sum(window, &probe.corners[4])) * probe.weights[1]
    )
    if has_third:
        value += to_floats(rectangle_sum(window, &probe.corners[8])) * probe.weights[2]
    return value * load_floats(<float*>window + norms)


cdef inline u32s lbp_pattern(const uint32_t* window, const Probe* probe) noexcept nogil:
    """A bit for each outer cell that is no darker than the centre, clockwise from the top left."""
    cdef u32s[4] corners
    cdef u32s[4][3] strips
    cdef u32s[3][3] cells
    cdef size_t x, y
    for y in range(4):
        for x in range(4):
            corners[x] = once(load_cells(window + probe.corners[4 * y + x]))
        for x in range(3):
            strips[y][x] = once(corners[x + 1] - corners[x])
    for y in range(3):
        for x in range(3):
            cells[y][x] = strips[y + 1][x] - strips[y][x]
    cdef u32s centre = cells[1][1]
    return 255 ^ (
        below_signed(cells[0][0], centre) & 128 | below_signed(cells[0][1], centre) & 64
        | below_signed(cells[0][2], centre) & 32 | below_signed(cells[1][2], centre) & 16
        | below_signed(cells[2][2], centre) & 8 | below_signed(cells[2][1], centre) & 4
        | below_signed(cells[2][0], centre) & 2 | below_signed(cells[1][0], centre) & 1
    )


# Contrast is the standard deviation of a window without its outermost pixels. Squares are added up
# in slabs of rows that are too small to overflow.
cdef enum:
    SLAB_PIXELS = 33025  # 2**31 / 255**2
    MAX_SLABS = 32  # for the largest window

cdef struct Gauge:
    size_t[4] inside
    size_t slabs[MAX_SLABS][4]
    size_t n_slabs, norms
    double area, most_flatness


cdef Gauge place_gauge(const Layout* layout, window):
    cdef Gauge gauge
    cdef size_t width = window.width - 2, height = window.height - 2, i, top
    cdef size_t slab_rows = SLAB_PIXELS // width
    gauge.area, gauge.norms = width * height, cell_at(layout, NORMS, 0, 0)
    gauge.most_flatness = 1 / window.min_contrast if window.min_contrast else INFINITY
    gauge.n_slabs = (height + slab_rows - 1) // slab_rows
    place_rectangle(layout, SUMS, 1, 1, width, height, gauge.inside)
    for i in range(gauge.n_slabs):
        top = i * slab_rows
        place_rectangle(
            layout, SQUARES, 1, 1 + top, width, min(slab_rows, height - top), gauge.slabs[i]
        )
    return gauge


cdef inline unsigned lanes_below(f64s first, f64s second, double limit) noexcept nogil:
    """A bit for each lane of two halves."""
    return (
        half_bits(below_doubles(first, splat_double(limit)))
        | half_bits(below_doubles(second, splat_double(limit))) << SINGLES // 2
    )


cdef inline unsigned normalise(uint32_t* window, const Gauge* gauge) noexcept nogil:
    """Store the windows' norms, and return a bit for each that has contrast enough."""
    cdef u32s sums = rectangle_sum(window, gauge.inside), squares
    cdef f64s first = half_of_cells(sums, 0), second = half_of_cells(sums, 1)
    cdef f64s first_squares = splat_double(0), second_squares = splat_double(0)
    cdef size_t i
    for i in range(gauge.n_slabs):
        squares = rectangle_sum(window, gauge.slabs[i])
        first_squares += half_of_cells(squares, 0)
        second_squares += half_of_cells(squares, 1)
    cdef f32s norms = join_halves(
        1 / square_root(gauge.area * first_squares - first * first),
        1 / square_root(gauge.area * second_squares - second * second),
    )
    # Only a flat window has a norm above one.
    norms = pick(below(norms, splat_float(1)), norms, splat_float(1))
    store_floats(<float*>window + gauge.norms, norms)
    return lanes_below(
        gauge.area * half_of_floats(norms, 0), gauge.area * half_of_floats(norms, 1),
        gauge.most_flatness,
    )

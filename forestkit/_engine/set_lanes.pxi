# For each eight bits, the lanes of those that are set: `pick` with these moves them to the front.

from libc.stdint cimport uint8_t

cdef uint8_t[256][8] SET_LANES
for _bits in range(256):
    for _place, _lane in enumerate([i for i in range(8) if _bits >> i & 1]):
        SET_LANES[_bits][_place] = _lane

# Making images grey, and shrinking them. Both give OpenCV's pixels exactly.

import numpy as np

cimport cython
from libc.math cimport floor, rint
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy


def grey_of(const uint8_t[:, :, :] image):
    """The luma of ITU-R BT.601, from red, green and blue."""
    cdef uint8_t[:, ::1] grey = np.empty((image.shape[0], image.shape[1]), np.uint8)
    cdef Py_ssize_t x, y
    with nogil:
        for y in range(image.shape[0]):
            for x in range(image.shape[1]):
                grey[y, x] = (
                    9798 * image[y, x, 0] + 19235 * image[y, x, 1] + 3735 * image[y, x, 2] + 16384
                ) >> 15
    return np.asarray(grey)


# A resampled pixel lies `share` 256ths of the way from a source pixel to the next.
cdef struct Tap:
    uint32_t source, share


cdef inline Tap tap_of(size_t position, size_t size, size_t source_size) noexcept nogil:
    cdef double centre = 1 / (<double>size / source_size) * (position + 0.5) - 0.5
    centre = min(max(centre, 0), source_size - 1)
    return Tap(<uint32_t>centre, <uint32_t>rint(256 * (centre - floor(centre))))


@cython.final
cdef class Resampler:
    """Gives rows of a resized image: bilinear, in fixed point, as INTER_LINEAR_EXACT is."""

    cdef const uint8_t[:, ::1] image
    cdef size_t width, height
    # Not memoryviews, which take longer to make than a small level takes to scan.
    cdef bytearray memory
    cdef uint32_t* sources
    cdef uint32_t* shares
    cdef uint16_t* pairs
    cdef uint16_t* blended

    def __init__(self, const uint8_t[:, ::1] image, size_t width, size_t height):
        self.image, self.width, self.height = image, width, height
        self.memory = bytearray(3 * width * 4 + (image.shape[1] + 1) * 2)
        self.sources = <uint32_t*><char*>self.memory
        self.shares = self.sources + width
        self.pairs = <uint16_t*>(self.shares + width)
        self.blended = self.pairs + 2 * width
        cdef size_t x
        for x in range(width):
            tap = tap_of(x, width, image.shape[1])
            self.sources[x], self.shares[x] = tap.source, tap.share

    cdef void read(self, size_t x, size_t y, size_t n, uint8_t* pixels) noexcept nogil:
        """n pixels from x, y on. Only the middle loop does not vectorise."""
        cdef const uint32_t* sources = &self.sources[x]
        cdef const uint32_t* shares = &self.shares[x]
        cdef uint16_t* pairs = self.pairs
        cdef Tap tap = tap_of(y, self.height, self.image.shape[0])
        cdef const uint8_t* upper = &self.image[tap.source, 0]
        cdef const uint8_t* lower = &self.image[tap.source + (tap.share > 0), 0]
        cdef uint16_t* blended = self.blended
        cdef uint16_t share = tap.share, rest = 256 - tap.share
        cdef size_t i, stop = min(<size_t>sources[n - 1] + 2, <size_t>self.image.shape[1])
        for i in range(<size_t>sources[0], stop):
            blended[i] = upper[i] * rest + lower[i] * share
        for i in range(n):
            memcpy(pairs + 2 * i, blended + sources[i], 4)
        for i in range(n):
            pixels[i] = (
                pairs[2 * i] * (256 - shares[i]) + pairs[2 * i + 1] * shares[i] + 32768
            ) >> 16

    def crop(self, const int64_t[:, :] corners, size_t width, size_t height):
        """The patches at some x, y, which must lie inside the resized image."""
        cdef uint8_t[:, :, ::1] patches = np.empty((len(corners), height, width), np.uint8)
        cdef size_t i, y
        with nogil:
            for i in range(corners.shape[0]):
                for y in range(height):
                    self.read(corners[i, 0], corners[i, 1] + y, width, &patches[i, y, 0])
        return np.asarray(patches)

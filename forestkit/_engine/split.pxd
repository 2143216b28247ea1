from libc.stdint cimport int32_t

# records.SPLIT documents both.
cdef enum:
    LEFT, RIGHT, MISSING

cdef struct Split:
    double threshold
    int32_t feature
    int32_t[3] child

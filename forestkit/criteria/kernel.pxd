# Declarations of forestkit_criterion.h, which documents them.

from libc.stdint cimport uint32_t, uint64_t


cdef extern from "forestkit_criterion.h" nogil:
    const char* FK_CRITERION_CAPSULE
    enum: FK_PADDING, FK_IGNORES_RIGHT

    ctypedef struct fk_sums:
        size_t n, n_statistics, stride
        const double* weight
        const double* sums

    ctypedef struct fk_rows:
        size_t n, n_statistics, stride
        const double* weight
        const double* statistics
        void* scratch

    ctypedef struct fk_criterion:
        size_t size
        uint64_t flags
        int (*gain)(
            const void*, const fk_sums*, const fk_sums*, const fk_sums*, double*
        ) noexcept nogil
        int (*value)(const void*, const fk_sums*, double*) noexcept nogil
        int (*cut_gains)(
            const void*, const fk_rows*, const uint32_t*, double*, double*, double*
        ) noexcept nogil
        int (*describe)(const void*, const fk_rows*, size_t, double*, double*) noexcept nogil
        size_t scratch_per_row

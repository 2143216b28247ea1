"""Which instruction sets this processor and its operating system can run."""

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define FK_HAS(feature) __builtin_cpu_supports(feature)
    #else
    #define FK_HAS(feature) 0
    #endif
    #define FK_HAS_AVX2 (FK_HAS("avx2") && FK_HAS("bmi") && FK_HAS("bmi2"))
    #define FK_HAS_AVX512 \\
        (FK_HAS("avx512f") && FK_HAS("avx512bw") && FK_HAS("avx512dq") && FK_HAS("avx512vl"))
    """
    bint FK_HAS_AVX2, FK_HAS_AVX512


def supported():
    runs = {"baseline": True, "avx2": FK_HAS_AVX2, "avx512": FK_HAS_AVX2 and FK_HAS_AVX512}
    return [name for name in runs if runs[name]]

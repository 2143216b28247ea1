# Declarations of singles.h. Cython takes each vector for a scalar, and so lets operators through.

from libc.stdint cimport uint32_t


cdef extern from "singles.h" nogil:
    enum:
        SINGLES "FK_SINGLES"

    ctypedef float f32s "fk_f32s"
    ctypedef uint32_t u32s "fk_u32s"
    ctypedef double f64s "fk_f64s"

    u32s below "fk_below"(f32s, f32s)
    u32s below_doubles "fk_below"(f64s, f64s)
    u32s below_signed "fk_below_signed"(u32s, u32s)
    f32s to_floats "fk_to_floats"(u32s)
    u32s truncate "fk_truncate"(f32s)
    u32s load_cells "fk_load_cells"(const uint32_t*)
    f32s load_floats "fk_load_floats"(const float*)
    void store_cells "fk_store_cells"(uint32_t*, u32s)
    void store_floats "fk_store_floats"(float*, f32s)
    void store_doubles "fk_store_doubles"(double*, f64s)
    f32s splat_float "fk_splat_float"(float)
    f64s splat_double "fk_splat_double"(double)
    f32s pick "fk_pick"(u32s, f32s, f32s)
    unsigned half_bits "fk_half_bits"(u32s)
    f64s half_of_floats "fk_half_of_floats"(f32s, int)
    f64s half_of_cells "fk_half_of_cells"(u32s, int)
    f32s join_halves "fk_join_halves"(f64s, f64s)
    f64s square_root "fk_square_root"(f64s)
    u32s once "fk_once"(u32s)
    u32s look_up "fk_look_up"(const uint32_t*, u32s)

# Exact codes, with no search for each value: a hash table numbers a column's values if they are
# few, and otherwise each row is sorted along with its value.

from libc.stdint cimport UINT64_MAX, uint64_t
from libc.string cimport memcpy, memset

from forestkit._native.vector cimport bit_length

cdef enum:
    MAX_HASHED = 255
    ROWS_PER_HASHED = 8  # with fewer, a sort is quicker
    SLOT_BITS = 11
    SLOTS = 1 << SLOT_BITS


cdef inline uint64_t bits_of(double value) noexcept nogil:
    cdef uint64_t bits = 0
    memcpy(&bits, &value, 8)
    return bits


cdef size_t number_values(
    const floating* column, size_t n, double* values, uint8_t* numbers
) noexcept nogil:
    """List the distinct bit patterns, and give each row its own's place. Zero if there are many."""
    cdef size_t most = min(1 + n // ROWS_PER_HASHED, <size_t>MAX_HASHED), n_values = 1, i, slot
    cdef uint8_t[SLOTS] number_at  # an empty slot stands for the first value
    cdef uint64_t bits
    memset(number_at, 0, SLOTS)
    values[0] = column[0]
    for i in range(n):
        bits = bits_of(column[i])
        slot = (bits ^ bits >> 32) * 0x9E3779B97F4A7C15ULL >> (64 - SLOT_BITS)
        while bits_of(values[number_at[slot]]) != bits:
            if number_at[slot]:
                slot = (slot + 1) % SLOTS
            elif n_values == most:
                return 0
            else:
                values[n_values], number_at[slot], n_values = column[i], n_values, n_values + 1
        numbers[i] = number_at[slot]
    return n_values


cdef inline uint64_t row_mask(size_t n) noexcept nogil:
    return (<uint64_t>1 << bit_length(n)) - 1


cdef void write_keys(const floating* column, size_t n, uint64_t* keys) noexcept nogil:
    """As many leading bits of each value as leave room for its row. NaN sorts last."""
    cdef uint64_t mask = row_mask(n), bits
    cdef size_t i
    for i in range(n):
        bits = bits_of(column[i] + 0.0)
        bits ^= -(bits >> 63) | <uint64_t>1 << 63
        keys[i] = (bits if column[i] == column[i] else UINT64_MAX) & ~mask | i


cdef bint read_in_order(
    const floating* column, const uint64_t* keys, size_t n, double* values
) noexcept nogil:
    """Say whether the keys held enough bits to sort the values."""
    cdef uint64_t mask = row_mask(n)
    cdef size_t n_descents = 0, i
    for i in range(n):
        values[i] = column[keys[i] & mask] + 0.0
    for i in range(1, n):
        n_descents += values[i] < values[i - 1]
    return n_descents == 0


cdef size_t write_ranks(
    double* values, const uint64_t* keys, size_t n, uint32_t* ranks, bint* has_missing
) noexcept nogil:
    """Overwrite the sorted values with the distinct ones, and return their number."""
    cdef uint64_t mask = row_mask(n)
    cdef size_t n_present = n, rank = 0, i
    cdef double last, value
    while n_present and values[n_present - 1] != values[n_present - 1]:
        n_present -= 1
    last = values[0] = values[0] if n_present else INFINITY
    for i in range(n_present):
        value = values[i]
        rank, last = rank + (value != last), value
        values[rank], ranks[keys[i] & mask] = value, rank
    for i in range(n_present, n):
        ranks[keys[i] & mask] = rank + 1
    has_missing[0] = n_present < n
    return rank + 1


cdef inline cnp.ndarray empty(cnp.npy_intp n, int kind):
    return cnp.PyArray_EMPTY(1, &n, kind, 0)


cdef tuple rank_by_sorting(const floating* column, size_t n):
    cdef cnp.ndarray keys = empty(n, cnp.NPY_UINT64), values = empty(n, cnp.NPY_DOUBLE)
    cdef cnp.ndarray ranks = empty(n, cnp.NPY_UINT32)
    cdef bint is_sorted, has_missing = False
    cdef size_t n_codes
    with nogil:
        write_keys(column, n, <uint64_t*>keys.data)
    cnp.PyArray_Sort(keys, 0, cnp.NPY_QUICKSORT)
    with nogil:
        is_sorted = read_in_order(column, <uint64_t*>keys.data, n, <double*>values.data)
    if not is_sorted:
        order = values.argsort(kind="stable")  # quick, as only neighbours are out of place
        keys, values = keys.take(order), values.take(order)
    with nogil:
        n_codes = write_ranks(
            <double*>values.data, <uint64_t*>keys.data, n, <uint32_t*>ranks.data, &has_missing
        )
    if n_codes < 1 << 16:
        ranks = cnp.PyArray_Cast(ranks, cnp.NPY_UINT8 if n_codes < 1 << 8 else cnp.NPY_UINT16)
    values.resize(n_codes, refcheck=False)
    return ranks, values, has_missing


def rank(const floating[:, ::1] columns):
    """For each column: its codes, its distinct values, and whether it has gaps."""
    cdef size_t n = columns.shape[1], n_values, i, j
    cdef double[MAX_HASHED] values
    cdef cnp.ndarray codes, code_of_value
    cdef uint8_t* numbers
    cdef const uint8_t* recode
    found = []
    for j in range(<size_t>columns.shape[0]):
        codes = empty(n, cnp.NPY_UINT8)
        numbers = <uint8_t*>codes.data
        with nogil:
            n_values = number_values(&columns[j, 0], n, values, numbers)
        if not n_values:
            found.append(rank_by_sorting(&columns[j, 0], n))
            continue
        code_of_value, bounds, has_missing = rank_by_sorting(&values[0], n_values)
        recode = <uint8_t*>code_of_value.data
        with nogil:
            for i in range(n):
                numbers[i] = recode[numbers[i]]
        found.append((codes, bounds, has_missing))
    return found

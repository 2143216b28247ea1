# Which features share a byte of a row: as the digits of one number, or by excluding each other.

from libc.stdint cimport uint8_t

from forestkit._native.vector cimport lowest_bit

cdef enum:
    OPEN_BUNDLES = 8


def bundle_digits(dict n_codes, list features, size_t most_codes):
    """Group features into columns of at most `most_codes`, unless one alone has more."""
    columns, size = [], most_codes + 1
    for f in sorted(features, key=n_codes.__getitem__):
        size *= n_codes[f]
        if size > most_codes:
            columns.append([])
            size = n_codes[f]
        columns[len(columns) - 1].append(f)
    return columns


cdef list bundle_exclusive(const Feature* features, size_t n_features, size_t n_rows):
    """Group those that are sparse, so that no two of a group list the same row.

    A byte holds a group's codes, after one for rows that none lists.
    """
    cdef Arena arena = Arena()
    cdef uint8_t* taken = <uint8_t*>arena.take(n_rows)  # a bit for each open bundle
    cdef size_t* sizes = <size_t*>arena.take(8 * OPEN_BUNDLES)
    cdef size_t oldest = 0, f, i, slot, member
    cdef unsigned barred
    cdef list closed = [], open_bundles = [[] for _ in range(OPEN_BUNDLES)]
    for f in range(n_features):
        if features[f].rows == NULL or count_codes(&features[f]) > 255:
            continue
        barred = 0
        for slot in range(OPEN_BUNDLES):
            barred |= (sizes[slot] + count_codes(&features[f]) > 255) << slot
        for i in range(features[f].n_listed):
            barred |= taken[features[f].rows[i]]
        slot = lowest_bit(~barred)
        if slot == OPEN_BUNDLES:
            slot, oldest = oldest, (oldest + 1) % OPEN_BUNDLES
            for member in open_bundles[slot]:
                for i in range(features[member].n_listed):
                    taken[features[member].rows[i]] &= ~(1 << slot)
            closed.append(open_bundles[slot])
            open_bundles[slot], sizes[slot] = [], 0
        open_bundles[slot].append(f)
        sizes[slot] += count_codes(&features[f])
        for i in range(features[f].n_listed):
            taken[features[f].rows[i]] |= 1 << slot
    return [members for members in closed + open_bundles if len(members) > 1]

"""The most of each thing that a fit takes."""

LIMITS = {
    # Node numbers are 32-bit, and a tree has up to two nodes a row.
    "rows": 2**30,
    "features": 2**25,
    "classes": 2**16,
    # Up to here a float32 holds a category's code.
    "categories": 2**24,
}


def check_limit(owner: str, count: int, things: str) -> None:
    if count > LIMITS[things]:
        raise ValueError(f"{owner} has {count:,} {things}, and the limit is {LIMITS[things]:,}.")

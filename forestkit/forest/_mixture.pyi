from forestkit._typing import Floats, Integers

class Rosters:
    def __init__(self, arrays: list[tuple[Integers, Integers, int]]) -> None: ...
    def quantile_ranks(
        self, leaves: Integers, ranks: Integers, weight: Floats | None, levels: Floats
    ) -> Integers: ...

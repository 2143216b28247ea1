from forestkit._typing import Floats, Integers

def weigh_leaves(
    leaves: Integers, y: Integers, weight: Floats, emphasis: Floats, n_leaves: int, n_classes: int
) -> Floats: ...
def reweigh(
    leaves: Integers, y: Integers, factors: Floats, emphasis: Floats, signed_emphasis: Floats
) -> None: ...

"""The fit that all forests share."""

import contextlib
import copy
import warnings
from collections.abc import Callable, Generator, Iterator
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from forestkit._data.inputs import check_target
from forestkit._data.table import Table
from forestkit._engine import grow, predict
from forestkit._native.threads import Team, thread_count
from forestkit._parameters import (
    BOOLEAN,
    CALLABLE,
    NONE,
    POSITIVE,
    Rules,
    check_parameters,
    integer,
    share,
)
from forestkit._typing import Array, Floats, Integers, RandomState
from forestkit.criteria import Criterion
from forestkit.forest._bootstrap import Bootstrap, halves
from forestkit.forest._out_of_bag import as_bits, staged_unseen_scores, unseen_scores
from forestkit.forest._quantiles import Targets, roster_of
from forestkit.tree import DecisionTreeClassifier, DecisionTreeRegressor, Tree
from forestkit.tree._averaged import (
    TREE_RULES,
    AveragedTrees,
)
from forestkit.tree._grower import TreeGrower
from forestkit.tree._limits import ENSEMBLE_RULES
from forestkit.tree._model import key_of
from forestkit.tree._prediction import leaves_by_tree
from forestkit.tree._progress import Progress

Metric = Callable[[Array, Array], float]
Grown = tuple[Tree, dict[str, Any]]
"""A tree, and the attributes that its member has for itself."""

_CHECKED_TREES = 3
_INHERITED = ("n_features_in_", "n_outputs_", "classes_", "n_classes_")
_OUT_OF_BAG = ("oob_score_", "oob_prediction_", "oob_decision_function_")


class Job(NamedTuple):
    """What all trees of a fit grow on, beside the features."""

    criterion: Criterion
    y: Array
    weight: Floats | None
    columns: dict[str, ArrayLike]
    bag: Bootstrap | None


def _counts(member: Any) -> Floats:
    """How often a tree drew each row."""
    bag = member._bag
    return np.ones(len(bag)) if isinstance(bag, range) else bag.counts(member.random_state)


class Forest(AveragedTrees):
    _rules: ClassVar[Rules] = {
        **TREE_RULES,
        **ENSEMBLE_RULES,
        "bootstrap": [BOOLEAN],
        "honest": [BOOLEAN],
        "honest_fraction": [share("()")],
        "keep_targets": [BOOLEAN],
        "max_samples": [NONE, POSITIVE],
        "oob_score": [BOOLEAN, CALLABLE],
        "verbose": [BOOLEAN, integer(0)],
        "warm_start": [BOOLEAN],
    }
    estimator_params = (*TREE_RULES, "criterion", "monotonic_cst", "categorical_features")
    keep_targets = False
    _splitter = "best"
    _tree_class: ClassVar[type[DecisionTreeClassifier | DecisionTreeRegressor]]
    n_estimators: int
    bootstrap: bool
    ccp_alpha: float
    honest: bool
    honest_fraction: float
    max_samples: float | None
    oob_score: bool | Metric
    random_state: RandomState
    verbose: int
    warm_start: bool
    estimators_: list[Any]
    _key: int
    _n_grown: int

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        **columns: ArrayLike,
    ) -> Self:
        """Grow the trees. `columns` are the extra per-row arrays that the criterion declares."""
        with self._fitting(X, y) as progress:
            if not self.bootstrap and (self.oob_score or self.max_samples is not None):
                raise ValueError("oob_score and max_samples need bootstrap=True.")
            kept = self.estimators_ if self.warm_start and hasattr(self, "estimators_") else []
            criterion, features, target, weight = self._read(X, y, sample_weight)
            if kept:
                self._check_warm_start(kept)
            else:
                self._key, self._n_grown = key_of(self.random_state), 0
            seeds = self._new_seeds(self.n_estimators - len(kept))
            bag = Bootstrap(len(features), weight, self.max_samples) if self.bootstrap else None
            self.estimator_ = self._tree_class(splitter=self._splitter, **self._tree_parameters())
            self.estimators_ = list(kept)
            progress.start(len(seeds))
            job = Job(criterion, target, weight, columns, bag)
            with contextlib.closing(
                self._grown(features, job, seeds, progress.is_watched)
            ) as grown:
                self._add_members(grown, bag or range(len(features)), progress)
            self._n_grown += len(self.estimators_) - len(kept)
            self._adopt_members()
            for name in _OUT_OF_BAG:
                self.__dict__.pop(name, None)
            if self.oob_score:
                self._score_out_of_bag(features, target)
        return self

    def apply(self, X: ArrayLike) -> Integers:
        """Return the node number of each row's leaf in each tree: (n_rows, n_estimators)."""
        return self._leaf_ids(X)

    def decision_path(self, X: ArrayLike) -> tuple[Any, Integers]:
        """Return a sparse matrix of the nodes that each row passes, and where each tree starts."""
        paths = self._paths(X)
        return sparse.hstack(paths, "csr"), np.cumsum([0, *(path.shape[1] for path in paths)])

    def oob_curve(self, X: ArrayLike, y: ArrayLike) -> Floats:
        """Return what `oob_score_` would be after each tree, given the training rows again."""
        # A metric that was not saved must not give way to the default one.
        check_parameters(self, {"oob_score": self._rules["oob_score"]})
        ensemble, features = self._fitted_ensemble(), self._read_features(X)
        if isinstance(self.estimators_[-1]._bag, range):
            raise ValueError("oob_curve needs a fit with bootstrap=True.")
        target = check_target(self, y, len(features), multi_output=True)
        if len(target) != self.n_outputs_:
            raise ValueError(f"y has {len(target)} columns here, and {self.n_outputs_} in the fit.")
        bags = self._bags_of_rows(features, "oob_curve")
        stages = staged_unseen_scores(ensemble, bags, self._schema, features, self.n_jobs)
        return np.array([self._score(target, scores) for scores in stages])

    @property
    def estimators_samples_(self) -> list[Integers]:
        """The rows that each tree drew, in rising order."""
        return [
            np.arange(len(counts), dtype=np.int32).repeat(counts.astype(np.intp))
            for counts in map(_counts, self.estimators_)
        ]

    @property
    def estimator(self) -> Any:
        """An unfitted tree, on which the forest sets its `estimator_params`."""
        return self._tree_class(splitter=self._splitter)

    def __len__(self) -> int:
        return len(self.estimators_)

    def __getitem__(self, index: int | slice) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)

    def __bool__(self) -> bool:
        return True

    def _grown(
        self, X: Table, job: Job, seeds: list[int], is_watched: bool
    ) -> Generator[Grown, None, None]:
        """Callbacks hear of the trees in order and on the calling thread, between batches."""
        with Team(min(thread_count(self.n_jobs), max(1, len(seeds)))) as team:
            at_random = self._splitter == "random"
            grower = TreeGrower(
                self, job.criterion, X, job.y, job.weight, job.columns, at_random, team
            )
            grow_tree = self._tree_maker(grower, job.bag, job.y, job.weight)
            size = team.size if is_watched else max(1, len(seeds))
            for start in range(0, len(seeds), size):
                yield from team.map(grow_tree, seeds[start : start + size])

    def _tree_maker(
        self, grower: TreeGrower, bag: Bootstrap | None, y: Array, sample_weight: Floats | None
    ) -> Callable[[int], Grown]:
        """A function of a seed."""
        weight = np.ones(y.shape[1]) if sample_weight is None else sample_weight
        # An honest leaf holds the rows of its bag, whose counts already follow their weights.
        repeats = self.honest and bag is not None
        targets = None
        if self.keep_targets:
            if grower.limits.monotone is not None:
                raise ValueError(
                    "keep_targets does not work with monotonic_cst, which quantiles would break. "
                    "Gradient boosting with a quantile loss keeps the constraints."
                )
            targets = Targets(y.copy(), None if repeats or sample_weight is None else weight.copy())

        def grow_tree(seed: int) -> Grown:
            own: dict[str, Any] = {
                "random_state": seed,
                "max_features_": grower.limits.max_features,
            }
            drawn = bag.counts(seed) if bag else weight
            if self.oob_score:
                own["_drawn"] = as_bits(drawn, len(drawn))
            drawn = self._weigh_bag(drawn, y) if bag else drawn
            if self.honest:
                filling, choosing = halves(seed, drawn, self.honest_fraction)
                tree, leaves, held = grower.grow_honestly(
                    key_of(seed), choosing, filling, self.ccp_alpha
                )
            else:
                tree = grower.grow(key_of(seed), drawn, self.ccp_alpha, self.keep_targets)
            if targets:
                leaves, held = (leaves, held) if self.honest else (grower.last_leaves(), weight)
                own["_roster"] = roster_of(leaves, tree.n_leaves, held, targets, repeats)
            return tree, own

        return grow_tree

    def _add_members(
        self, grown: Iterator[Grown], bag: Bootstrap | range, progress: Progress
    ) -> None:
        for tree, own in grown:
            step = progress.begin_step("tree")
            self.estimators_.append(self._member(tree, _bag=bag, **own))
            if progress.end_step(step, self._snapshot):
                return

    def _snapshot(self) -> dict[str, Any]:
        forest = copy.copy(self)
        forest._adopt_members()
        return forest.__dict__

    def _new_seeds(self, count: int) -> list[int]:
        """Distinct, and the same whether the trees come in one fit or several."""
        first = grow.derive_key(self._key, 0) + self._n_grown
        return [(first + i) % 2**32 for i in range(count)]

    def _check_warm_start(self, kept: list[Any]) -> None:
        if self.n_estimators < len(kept):
            raise ValueError(
                f"n_estimators is {self.n_estimators}, but warm_start keeps {len(kept)} trees."
            )
        if self.n_estimators == len(kept):
            warnings.warn("warm_start adds no trees until n_estimators is raised.", stacklevel=3)
        if name := self._difference_from(kept[0]):
            raise ValueError(f"warm_start needs the same {name} as the earlier fit had.")

    def _difference_from(self, member: Any) -> str | None:
        """The first attribute in which a tree does not match this forest's data."""
        for name in _INHERITED:
            own: Any = getattr(self, name, 0)
            other: Any = getattr(member, name, 0)
            pairs = zip(own, other, strict=True) if isinstance(own, list) else [(own, other)]
            if own is not other and not all(np.array_equal(*pair) for pair in pairs):
                return name
        own, other = self._schema, member._schema
        is_same = own is other or (own.kinds == other.kinds and own.categories == other.categories)
        return None if is_same else "categories_"

    def _weigh_bag(self, counts: Floats, y: Array) -> Floats:
        return counts

    def _tree_parameters(self) -> dict[str, Any]:
        return {
            name: getattr(self, name) for name in self.estimator_params if name != "random_state"
        }

    def _member(self, tree: Tree, **attributes: Any) -> Any:
        member = self._tree_class.__new__(self._tree_class)
        member.__dict__.update(vars(self.estimator_), **attributes)
        member.__dict__.update(
            {name: vars(self)[name] for name in _INHERITED if name in vars(self)}
        )
        member.ccp_alpha_, member._schema = self.ccp_alpha, self._schema.unlabelled
        member._adopt([tree])
        return member

    def _adopt_members(self) -> None:
        self.estimators_ = list(self.estimators_)
        if not self.estimators_:
            raise ValueError("estimators_ is empty.")
        for member in self.estimators_:
            if name := self._difference_from(member):
                raise ValueError(f"A tree in estimators_ differs from the forest in its {name}.")
        self._adopt([member.tree_ for member in self.estimators_])
        self._adopted = list(self.estimators_)

    def _fitted_ensemble(self) -> "predict.Ensemble":
        # People edit `estimators_` to trim or merge forests.
        if hasattr(self, "_adopted") and self._adopted != list(self.estimators_):
            self._adopt_members()
        return super()._fitted_ensemble()

    def _bags(self, n_rows: int) -> Integers:
        """A row of bits for each tree. Those that were kept while it grew are given up."""
        return np.stack(
            [
                member.__dict__.pop("_drawn")
                if "_drawn" in vars(member)
                else as_bits(_counts(member), n_rows)
                for member in self.estimators_
            ]
        )

    def _bags_of_rows(self, X: Table | Array, user: str) -> Integers:
        """Check that the rows which the latest trees drew are in the leaves that counted them."""
        n_rows, members = self.estimators_[-1]._bag.n_rows, self.estimators_[-_CHECKED_TREES:]
        if len(X) != n_rows:
            raise ValueError(f"{user} needs the {n_rows} rows of the fit, not {len(X)}.")
        bags = self._bags(n_rows)
        found = leaves_by_tree([member.tree_ for member in members], self._schema, X, self.n_jobs)
        for member, bag, leaves in zip(members, bags[-_CHECKED_TREES:], found, strict=True):
            drawn = np.unpackbits(bag, count=n_rows, bitorder="little").astype(np.float64)
            if self.honest:
                drawn = halves(member.random_state, drawn, self.honest_fraction)[0]
            if (np.bincount(leaves, drawn, member.tree_.n_leaves) < member.tree_.leaf_counts).any():
                raise ValueError(
                    f"{user} needs the rows of the fit in their order; these reach other leaves."
                )
        return bags

    def _unseen_scores(self, X: Table | Array) -> Floats:
        return unseen_scores(self._ensemble, self._bags(len(X)), self._schema, X, self.n_jobs)

    def _score_out_of_bag(self, X: Table, y: Array) -> None:
        scores = self._unseen_scores(X)
        if n_lost := np.isnan(scores[:, 0]).sum():
            warnings.warn(
                f"Some inputs do not have OOB scores: {n_lost} rows were drawn by every tree. "
                "Their predictions are NaN, and oob_score_ leaves them out; more trees would help.",
                stacklevel=3,
            )
        self._keep_out_of_bag(scores)
        self.oob_score_ = self._score(self._decoded(y), scores)

    def _score(self, y: Array, scores: Floats) -> float:
        """Of the rows that have scores. y has a row for each output."""
        scored = ~np.isnan(scores[:, 0])
        if not scored.any():
            return np.nan
        metric = self.oob_score if callable(self.oob_score) else self._default_metric
        return metric((y[0] if len(y) == 1 else y.T)[scored], self._predictions(scores)[scored])

    def _decoded(self, y: Array) -> Array:
        return y

    def _default_metric(self, y: Array, predictions: Array) -> float:
        raise NotImplementedError

    def _keep_out_of_bag(self, scores: Floats) -> None:
        raise NotImplementedError

"""One tree's nodes, in the words of the user's data."""

import itertools
from functools import cached_property
from typing import Any

import numpy as np

from forestkit._parameters import check_arguments, integer
from forestkit._typing import Array, Integers
from forestkit.inspection._grid import as_given
from forestkit.inspection._subject import column_names, derive, schema_of
from forestkit.tree import Tree
from forestkit.tree._averaged import AveragedClassifier


def printable(text: Any) -> str:
    """With line breaks and other control characters written as escapes."""
    text = str(text)
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    )


def rounded(number: float, digits: int) -> str:
    """To so many significant digits, but with all of the whole part."""
    whole_digits = len(f"{abs(number):.0f}")
    return f"{number:.{max(digits, whole_digits if whole_digits < 16 else 0)}g}"


class Nodes:
    """Of the tree at `index` among all of a model's. Sets of categories are cut to `listed`."""

    def __init__(
        self, model: Any, index: int, feature_names: Any, digits: int = 4, listed: int | None = None
    ) -> None:
        check_arguments(index=(index, [integer(0)]), digits=(digits, [integer(1)]))
        self.schema, self.digits, self.listed = schema_of(model), digits, listed
        self.names = column_names(model, feature_names)
        trees = model._ensemble.trees
        if index >= len(trees):
            raise ValueError(f"index is {index}, but the model has {len(trees)} trees.")
        # AdaBoost's members hold the classes' shares, where its own trees hold votes.
        member = model.estimators_[index] if hasattr(model, "estimator_weights_") else model
        self.tree: Tree = trees[index] if member is model else member.tree_
        self.classes: list[Array] = []
        """Of each output, if the values are their shares."""
        if isinstance(member, AveragedClassifier):
            self.classes = member.classes_ if member.n_outputs_ > 1 else [member.classes_]

    @cached_property
    def depths(self) -> Integers:
        return self.tree.compute_node_depths() - 1

    def down_to(self, max_depth: int | None) -> list[int]:
        """The nodes, in preorder."""
        if max_depth is None:
            return list(range(self.tree.node_count))
        check_arguments(max_depth=(max_depth, [integer(0)]))
        return np.flatnonzero(self.depths <= max_depth).tolist()

    def is_leaf(self, node: int) -> bool:
        return self.tree.children_left[node] < 0

    def is_left(self, node: int) -> bool:
        return self.tree.children_left[self.tree.parents[node]] == node

    def hidden(self, node: int) -> str:
        """What lies below a split at which the tree is cut off."""
        last = node
        while not self.is_leaf(last):
            last = self.tree.children_right[last]
        return f"{(last - node) // 2 + 1:,} leaves"

    def columns(self, node: int) -> list[int]:
        """The one or two that a split reads."""
        first, second = self.schema.origins[self.tree.feature.item(node)].tolist()
        return [first] if first == second else [first, second]

    def categories(self, node: int) -> list[Any] | None:
        """Those that go left, at a split on one categorical column."""
        column, *others = self.columns(node)
        if others or column not in self.schema.categories:
            return None
        known, codes = self.schema.categories[column], self.tree.left_categories[node]
        if codes is None:
            codes = np.flatnonzero(self._goes_left(node, np.arange(float(len(known)))))
        return [known[code] for code in codes]

    def missing_goes_left(self, node: int) -> bool:
        if self.tree.feature[node] < self.schema.n_columns:
            return bool(self.tree.missing_go_to_left[node])
        return bool(self._goes_left(node, np.array([np.nan]))[0])

    def _goes_left(self, node: int, codes: Array) -> Array:
        features = derive(self.schema, dict.fromkeys(self.columns(node), codes))
        return features[self.tree.feature[node]] <= self.tree.threshold[node]

    def rule(self, node: int) -> str:
        """What holds for the rows that go left."""
        tree, columns = self.tree, self.columns(node)
        name = ", ".join(printable(self.names[column]) for column in columns)
        threshold = tree.threshold.item(node)
        if len(columns) == 2:
            is_count = (self.schema.origins[tree.feature[node] - 1] != columns).any()
            kind = "count" if is_count else "statistic"
            return f"{kind}({name}) ≤ {rounded(threshold, self.digits)}"
        if threshold == np.inf and not self.missing_goes_left(node):
            return f"{name} is not missing"
        if (categories := self.categories(node)) is not None:
            shown = [*map(printable, categories[: self.listed])]
            shown += [f"+{len(categories) - len(shown)} more"] * (len(categories) > len(shown))
            missing = " or missing" * self.missing_goes_left(node)
            return f"{name} in {{{', '.join(shown)}}}{missing}"
        # Unless the rule says otherwise, missing values go to the heavier side.
        weights = tree.weighted_n_node_samples
        left, right = weights[node + 1], weights[tree.children_right[node]]
        goes_left, missing = self.missing_goes_left(node), ""
        if (left < right) if goes_left else (left > right):
            missing = " or missing" if goes_left else " and not missing"
        return f"{name} ≤ {self._threshold(columns[0], threshold)}{missing}"

    def _threshold(self, column: int, threshold: float) -> str:
        if column in self.schema.kinds:
            time = as_given(self.schema, column, np.array([threshold])).tolist()[0]
            return str(time).removesuffix(" 00:00:00")
        # One digit past the whole part, or 12345.5 would read as one of its neighbours.
        return rounded(threshold, max(self.digits, len(f"{abs(threshold):.0f}") % 16 + 1))

    def values(self, node: int) -> list[list[float]]:
        """Those of each output."""
        padded = self.tree.value[node].tolist()
        return [own[:n] for own, n in zip(padded, self.tree.widths, strict=True)]

    def summary(self, node: int) -> str:
        """The likeliest class with its share, or else the values; and the number of rows."""
        n_rows, outputs = self.tree.n_node_samples.item(node), self.values(node)
        rows = f"{n_rows:,} row{'s' * (n_rows != 1)}"
        if not self.tree.n_node_samples[0]:  # XGBoost keeps no counts
            rows = f"weight {rounded(self.tree.weighted_n_node_samples[node], self.digits)}"
        if self.classes:
            pairs = zip(self.classes, outputs, strict=True)
            names = [printable(own[shares.index(max(shares))]) for own, shares in pairs]
            sureness = [f"{max(shares):.0%}" for shares in outputs]
            return f"{', '.join(names)} ({', '.join(sureness)} of {rows})"
        values = [*itertools.chain(*outputs)]
        shown = [rounded(value, self.digits) for value in values[: self.listed]]
        return f"{', '.join(shown + ['…'] * (len(values) > len(shown)))} ({rows})"

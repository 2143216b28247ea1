"""Features that were coded in pieces, by rows or by columns, and are put together."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from forestkit._data.coding import CodedFeatures, Parts, empty_columns, encode_by
from forestkit._data.table import Table
from forestkit._native.threads import Team


class CodedTable(Table):
    """It cannot be read, and needs no coding."""

    def __init__(self, parts: Parts) -> None:
        self.parts, self.n_rows = parts, parts[0].n_rows


def categories_from(first: int, width: int, categories: Mapping[int, Any]) -> dict[int, Any]:
    """Those of a run of columns, numbered from its first."""
    return {j - first: each for j, each in categories.items() if 0 <= j - first < width}


def coded_like(model: CodedFeatures, table: Table, team: Team) -> CodedFeatures:
    """Other rows in the same bins."""
    codes, has_missing = encode_by(table, model.bounds, team)
    return model._replace(codes=codes, has_missing=has_missing)


def rows_of(coded: CodedFeatures, rows: range) -> CodedFeatures:
    return coded._replace(codes=[each[rows.start : rows.stop].copy() for each in coded.codes])


def side_by_side(parts: Sequence[CodedFeatures]) -> CodedFeatures:
    return CodedFeatures(
        [codes for part in parts for codes in part.codes],
        [bounds for part in parts for bounds in part.bounds],
        np.concatenate([part.has_missing for part in parts]),
        parts[0].exact,
        np.concatenate([part.is_categorical for part in parts]),
    )


def one_below_another(pieces: Sequence[CodedFeatures]) -> CodedFeatures:
    """They share their bins. The result has the alignment and padding that the engine needs."""
    first = pieces[0]
    codes = empty_columns(sum(piece.n_rows for piece in pieces), [c.dtype for c in first.codes])
    for j, column in enumerate(codes):
        np.concatenate([piece.codes[j] for piece in pieces], out=column)
    return first._replace(codes=codes, has_missing=np.max([p.has_missing for p in pieces], axis=0))

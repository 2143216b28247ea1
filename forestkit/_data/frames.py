"""Dataframes. narwhals reads them, except for their categories' codes, which it does not expose."""

from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
from narwhals import dependencies

from forestkit._data.column import Column, Levels, levels_of
from forestkit._data.values import CATEGORIES, DATES, DURATIONS, NUMBERS, seconds
from forestkit._typing import Array

# Up to so many rows or values, going through the columns takes longer than copying them all.
_SHORT_FRAME = 4096
_SMALL_FRAME = 1 << 21


class SeriesColumn(Column):
    """Of a narwhals series."""

    @cached_property
    def kind(self) -> str | None:
        if self.values.dtype in (nw.Categorical, nw.Enum, nw.String):
            return CATEGORIES
        return super().kind

    @cached_property
    def numeric_kind(self) -> str | None:
        dtype = self.values.dtype
        if dtype.is_nested():
            raise TypeError(f"its type {dtype} is not supported")
        if dtype.is_numeric() or dtype == nw.Boolean:
            return NUMBERS
        return (
            DATES
            if dtype in (nw.Date, nw.Datetime)
            else DURATIONS
            if dtype == nw.Duration
            else None
        )

    def read(self, rows: slice) -> Array:
        part = self.values[rows]
        if self.numeric_kind == NUMBERS:
            is_whole = part.dtype.is_integer() and part.dtype not in (nw.Int128, nw.UInt128)
            is_plain = part.dtype.is_float() or (is_whole and not part.null_count())
            if not is_plain or (numbers := part.to_numpy()).dtype == object:
                numbers = _as_float(part)
            return numbers
        if part.dtype == nw.Date:
            part = part.cast(nw.Datetime("ms"))
        elif part.dtype == nw.Datetime and part.dtype.time_zone:
            part = part.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        dtype = f"{'M' if self.numeric_kind == DATES else 'm'}8[{part.dtype.time_unit}]"
        return seconds(part.to_numpy().astype(dtype, copy=False))

    def _factorise(self) -> Levels:
        native = self.values.to_native()
        if self.values.implementation.is_pandas_like():
            codes, values = native.array.factorize()
            return levels_of(codes, lambda _: values.tolist())
        if self.values.implementation.is_pyarrow():
            return _arrow_levels(native)
        if self.values.dtype == nw.Object:
            return Column(native.to_numpy()).levels
        values = native.drop_nulls().unique()
        if self.values.dtype not in (nw.Categorical, nw.Enum):
            codes = native.replace_strict(
                values, np.arange(len(values)), default=-1, return_dtype=int
            )
            return levels_of(codes.to_numpy(), lambda _: values.to_list())
        # The dictionary may be shared with other columns, so missing values get a code beyond ours.
        used = values.to_physical().to_numpy()
        codes = native.to_physical().fill_null(int(used.max(initial=0)) + 1).to_numpy()
        return Levels(codes, used, values.to_list())


class CodedColumn(Column):
    """Of a pandas `Categorical`. Frames have many, and narwhals takes longer than reading one."""

    kind, numeric_kind = CATEGORIES, None

    def _factorise(self) -> Levels:
        values = self.values.categories
        return levels_of(
            self.values.codes,
            lambda used: (values if len(used) == len(values) else values.take(used)).tolist(),
        )


def _arrow_levels(chunked: Any) -> Levels:
    encoded = chunked.dictionary_encode()
    # Arrow neither joins dictionaries that hold a null, nor takes from a view type.
    if any(chunk.dictionary.null_count for chunk in encoded.chunks):
        return Column(np.fromiter(chunked.to_pylist(), object)).levels
    encoded = encoded.combine_chunks()
    values = encoded.dictionary
    if (name := str(values.type)).endswith("_view"):
        values = values.cast("large_" + name.removesuffix("_view"))
    codes = encoded.indices.cast("int32").fill_null(-1).to_numpy()
    return levels_of(codes, lambda used: values.take(used).to_pylist())


def _as_float(series: Any) -> Array:
    if series.implementation.is_pandas() and series.dtype.is_integer():
        return series.to_native().to_numpy(np.float64, na_value=np.nan)
    if series.implementation.is_pyarrow():
        return series.to_native().cast("float64", safe=False).to_numpy()
    return series.cast(nw.Float64).to_numpy()


class Frame:
    """A pandas, polars or Arrow table."""

    def __init__(self, native: Any) -> None:
        self.native = native
        self.is_pandas = dependencies.is_pandas_dataframe(native)
        self.shape: tuple[int, int] = native.shape

    @cached_property
    def labels(self) -> list[Any]:
        if self.is_pandas:
            return self.native.columns.tolist()
        return getattr(self.native, "column_names", None) or list(self.native.columns)

    def matrix(self) -> Array | None:
        """A short or small frame of one plain numeric type, as an array."""
        if self.shape[0] > max(_SHORT_FRAME, _SMALL_FRAME // self.shape[1]):
            return None
        if self.is_pandas:
            dtype, *others = set(self.native.dtypes.array.to_numpy())
            if not others and isinstance(dtype, np.dtype) and dtype.kind in "biuf":
                return self.native.to_numpy()
        elif dependencies.is_polars_dataframe(self.native):
            polars = dependencies.get_polars()
            if set(self.native.dtypes) in ({polars.Float32}, {polars.Float64}):
                return self.native.to_numpy()
        return None

    def columns(self) -> list[Column]:
        if not self.is_pandas:
            return [*map(SeriesColumn, nw.from_native(self.native, eager_only=True).iter_columns())]
        return [_column_of(series) for _, series in self.native.items()]

    def row(self) -> Any:
        """The first row's values, by the quickest way that the library has."""
        if self.is_pandas:
            return self.native.iloc[0].tolist()
        if dependencies.is_polars_dataframe(self.native):
            return self.native.row(0)
        return [column[0].as_py() for column in self.native.columns]


def _column_of(series: Any) -> Column:
    """Of a pandas series."""
    if isinstance(series.dtype, np.dtype):
        return Column(series.values)
    if series.dtype.name == "category":
        return CodedColumn(series.array)
    if series.dtype.name.startswith("period"):
        return Column(series.array.to_timestamp().to_numpy())
    return SeriesColumn(nw.from_native(series, series_only=True))


def frame_of(X: Any) -> Frame | None:
    """None if X is no dataframe."""
    if isinstance(X, np.ndarray):  # narwhals would ask each of its plugins
        return None
    if dependencies.is_into_dataframe(X):
        return Frame(X.to_native() if isinstance(X, nw.DataFrame) else X)
    if dependencies.is_polars_lazyframe(X):
        raise TypeError("X is a LazyFrame; pass X.collect().")
    if (arrow := dependencies.get_pyarrow()) and isinstance(X, arrow.RecordBatch):
        return Frame(arrow.table(X))
    return None

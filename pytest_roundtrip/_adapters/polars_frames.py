"""polars frames and series: by values, dtypes and flags, read through public names."""

from typing import Any

from .._snapshot.classes import attributes
from .._snapshot.parts import ITEMS, Adapter, Label, Pairs, Parts, Text


def _series(series: Any) -> Parts:
    # As stored, since Python's own dates stop at microseconds.
    stored = series.to_physical() if series.dtype.is_temporal() else series
    return attributes(series, without=["_s"]) | {
        Label("name"): series.name,
        Label("dtype"): Text(series.dtype),
        Label("flags"): dict(series.flags),
        ITEMS: stored.to_list(),
    }


def _frame(frame: Any) -> Parts:
    columns = frame.get_columns()
    return attributes(frame, without=["_df"]) | {
        Label("height"): frame.height,
        ITEMS: Pairs((column.name for column in columns), columns),
    }


ADAPTERS = {
    "polars.series.series.Series": Adapter(_series),
    "polars.dataframe.frame.DataFrame": Adapter(_frame),
}

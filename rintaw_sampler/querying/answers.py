"""Gets a model's answers, from the model itself or from a table of them."""

import os
from collections.abc import Callable, Hashable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..errors import InputError
from ..files import read_table
from ..format.values import cell_text
from ..tables.containers import as_frame
from .queries import QUERY_ID, Queries

_MODEL_SUFFIXES = {".pkl", ".pickle", ".joblib", ".pt", ".pth", ".cbm", ".ubj", ".onnx", ".skops"}
_WRAP = "Wrap the model in a function of a DataFrame that prepares the rows as its owner does."


class Answers(NamedTuple):
    """What a model said.

    Attributes:
        positions: of the candidates in `Queries`, ascending.
        table: a row for each, with one column, or with one for each class.
        columns: how many columns the model was shown.
    """

    positions: np.ndarray
    table: pd.DataFrame
    columns: int


def is_answers(model: object) -> bool:
    """Whether this is a table of answers or its path, and not a model to ask."""
    return isinstance(model, str | os.PathLike | pd.DataFrame)


def read_answers(source: Any) -> pd.DataFrame:
    """A table of answers, which must say which query each row answers."""
    if not isinstance(source, pd.DataFrame) and Path(source).suffix.lower() in _MODEL_SUFFIXES:
        raise InputError("Give the model itself, or a table of its answers. Loading a model's file can run any code.")
    table = source if isinstance(source, pd.DataFrame) else read_table(source)
    if QUERY_ID not in table.columns or table.empty:
        raise InputError(f"The answers need a row for each query, with the column {QUERY_ID!r} as the queries have it.")
    return table


def listed_answers(table: pd.DataFrame, queries: Queries) -> Answers:
    """The answers in a table from `read_answers`, less any that are about other releases or recipients."""
    ids = table[QUERY_ID]
    positions = queries.positions(ids)
    if (positions < 0).all():
        raise InputError(f"No answer is to a query of this record. The first is to {cell_text(ids.iloc[0])!r}.")
    if ids.duplicated().any():
        raise InputError(f"The query {ids[ids.duplicated()].iloc[0]!r} is answered more than once.")
    answers = table.drop(columns=QUERY_ID)
    if (shown := {*map(cell_text, queries.rows.columns)}) <= {*map(cell_text, answers.columns)}:
        # The answers were added to the file of queries.
        answers = answers.loc[:, [cell_text(name) not in shown for name in answers.columns]]
    order = positions.argsort()[(positions < 0).sum() :]
    return Answers(positions[order], _checked(answers.take(order), len(order)), queries.rows.shape[1])


def ask(model: Any, queries: Queries) -> Answers:
    """Puts the queries to a fitted estimator, a booster or a function."""
    method, classes = _method(model, has_target=queries.target is not None)
    names = _input_columns(model, queries)
    rows = queries.shown() if names is None else queries.shown()[names]
    rows = _with_categories(rows, model)
    was_fitted_on_array = names is None and hasattr(model, "n_features_in_")
    count, width = rows.shape
    try:
        given = method(rows.to_numpy() if was_fitted_on_array else rows)
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"The model raised {type(error).__name__} on the queries: {reason}\n{_WRAP}") from error

    try:
        table = as_frame(given)
    except InputError:
        raise InputError(f"The model must give an answer for each row, not a {type(given).__name__}.") from None
    if table.index.sort_values().equals(pd.RangeIndex(count)):  # A function may have sorted or grouped the rows.
        table = table.sort_index()
    if classes is not None and len(classes) == table.shape[1] > 1:
        table = table.set_axis(list(classes), axis=1)
    return Answers(queries.chosen, _checked(table, count), width)


def _method(model: Any, *, has_target: bool) -> tuple[Callable[[Any], Any], Any]:
    """What to call, and the classes that its columns stand for, if it says."""
    if not has_target:
        names = ["score_samples"]
    elif hasattr(model, "predict_proba"):
        return model.predict_proba, getattr(model, "classes_", None)
    else:
        names = ["inplace_predict", "predict"]  # The first is that of XGBoost's Booster, which takes a DataFrame.
    for name in names:
        if hasattr(model, name):
            return getattr(model, name), None
    if callable(model):
        return model, None
    if hasattr(model, "predict"):
        raise InputError("Give target=, the column that the model predicts.")
    raise InputError(f"Expected a fitted model, a function of a DataFrame or answers, not a {type(model).__name__}.")


def _input_columns(model: Any, queries: Queries) -> list[Hashable] | None:
    """The columns that the model names, in its own order, or None if it names none."""
    # These are the spellings of scikit-learn, CatBoost, XGBoost's Booster and LightGBM's Booster.
    attributes = ("feature_names_in_", "feature_names_", "feature_names", "feature_name")
    named = next((its for name in attributes if (its := getattr(model, name, None)) is not None), ())
    wanted = [str(name) for name in (named() if callable(named) else named)]
    # LightGBM writes spaces as underscores.
    columns = {cell_text(name).replace(" ", "_"): name for name in queries.rows.columns}
    columns |= {cell_text(name): name for name in queries.rows.columns}
    # A booster that was fitted to an array makes up its names.
    if all(name in (str(place), f"Column_{place}") for place, name in enumerate(wanted)):
        return None
    if lacking := [name for name in wanted if name not in columns]:
        if queries.target is not None and cell_text(queries.target_name) in lacking:
            raise InputError(f"The model takes {queries.target_name!r} as an input, so that is not its target.")
        raise InputError(f"The model takes a column {lacking[0]!r}, which the record does not have. {_WRAP}")
    return [columns[name] for name in wanted]


def _with_categories(rows: pd.DataFrame, model: Any) -> pd.DataFrame:
    """XGBoost and LightGBM take text only as categories. XGBoost also refuses new ones, so those become missing."""
    library = type(model).__module__.partition(".")[0]
    if library not in ("xgboost", "lightgbm"):
        return rows
    rows = rows.astype(dict.fromkeys(rows.select_dtypes(["object", "string"]), "category"))
    if library == "xgboost":
        # A model that is not fitted fails when it is asked, and one from before XGBoost 3.1 has no list.
        with suppress(ValueError, AttributeError):
            booster = model.get_booster() if hasattr(model, "get_booster") else model
            for name, known in booster.get_categories(export_to_arrow=True).to_arrow():
                if known is not None:
                    rows[name] = rows[name].astype("category").cat.set_categories(known.to_pylist())
    return rows


def _checked(table: pd.DataFrame, count: int) -> pd.DataFrame:
    if len(table) != count:
        raise InputError(f"The model gave {len(table):,} answers to {count:,} queries. It must give one for each row.")
    if not table.shape[1]:
        raise InputError("There is no column of answers. Give it a name that no column of the queries has.")
    if missing := int(table.isna().any(axis=1).sum()):
        raise InputError(f"{missing:,} of the model's {count:,} answers are NaN or missing.")
    return table.reset_index(drop=True)

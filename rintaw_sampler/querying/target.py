"""The column that a model predicts, and how its answers compare with the true values."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import softmax

from ..errors import InputError
from ..format.values import cell_text, distinct_values

# Numbers with at most this many values are classes. The reference also pools rarer labels, as each takes its own trees.
MAX_CLASSES = 10

NAME_THE_CLASSES = "Give labels as the release has them, or a DataFrame of probabilities with a column named for each."


@dataclass(frozen=True, eq=False)
class Target:
    """The true values of some candidates.

    Attributes:
        values: a number for each, or its position in `classes`. It is NaN where the cell is missing.
        classes: the labels, sorted as scikit-learn sorts them, or None if the target is a number.
    """

    values: np.ndarray
    classes: pd.Series | None

    @classmethod
    def of(cls, column: pd.Series) -> Target:
        numbers, is_text = numbers_of(column)
        if not is_text.any() and len(np.unique(numbers[np.isfinite(numbers)])) > MAX_CLASSES:
            return cls(numbers, None)
        codes, classes = sorted_codes(column)
        if len(classes) < 2:
            raise InputError(f"The target {column.name!r} has only one value, so no model can have learnt it.")
        return cls(codes, classes)

    def take(self, rows: np.ndarray) -> Target:
        return Target(self.values[rows], self.classes)

    def scores(self, answers: pd.DataFrame) -> np.ndarray:
        """For a number, the predicted number. For classes, the probability that was given to the true class."""
        if self.classes is not None:
            return self._true_class_probabilities(answers, self.classes)
        if answers.shape[1] == 1:
            return finite_numbers(answers.iloc[:, 0])
        values, is_text = numbers_of(answers.columns.to_series())
        probabilities = _matrix(answers)
        if is_text.any() or not np.allclose(probabilities.sum(1).round(1), 1):
            raise InputError(f"The target is a number, so give one number for each row, not {answers.shape[1]:,}.")
        return np.asarray(probabilities @ values)

    def may_be_swapped_in(self, answers: pd.DataFrame) -> bool:
        """Whether there are two classes, and the answers have codes or bare probabilities in place of their names."""
        if self.classes is None or len(self.classes) > 2:
            return False
        labels = answers.columns if answers.shape[1] > 1 else answers.iloc[:, 0].unique()
        return not {*_canonical(pd.Series(labels))} <= {*_canonical(self.classes)}

    def _true_class_probabilities(self, answers: pd.DataFrame, classes: pd.Series) -> np.ndarray:
        if answers.shape[1] > 1:
            positions = _class_positions(answers.columns.to_series(), classes, is_complete=True)
            if positions is None:
                raise _other_classes(answers.columns.to_series(), classes)
            return np.asarray((_probabilities(answers) * (positions == self.values[:, None])).sum(1))

        column = answers.iloc[:, 0]
        if (positions := _class_positions(column, classes, is_complete=False)) is not None:
            return np.asarray(positions == self.values, float)
        is_ordinal = classes.dtype.kind in "biuf"
        if numbers_of(column)[1].any() or not (is_ordinal or len(classes) == 2):
            raise _other_classes(column, classes)
        # A number is the probability of the second of two classes, or else lies between two classes that are numbers.
        numbers = finite_numbers(column)
        is_probability = len(classes) == 2 and numbers.min() >= 0 and numbers.max() <= 1
        steps = np.arange(len(classes))
        places = np.interp(numbers, classes.to_numpy(float) if is_ordinal and not is_probability else steps, steps)
        return np.asarray((1 - abs(places - self.values)).clip(min=0))


def numbers_of(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's value as a finite number or NaN, and whether the cell is text. Dates and flags are numbers."""
    codes, numbers, is_text, _ = distinct_values(column)
    return np.where(np.isfinite(numbers), numbers, np.nan)[codes], is_text[codes]


def sorted_codes(column: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Each cell's position among the sorted distinct cells, or NaN if it is missing; and those cells."""
    cells = column.astype(object) if isinstance(column.dtype, pd.CategoricalDtype) else column
    try:
        codes, distinct = pd.factorize(cells, sort=True)
    except TypeError:  # Lists cannot be hashed, and cells of mixed types cannot be sorted.
        codes, distinct = pd.factorize(cells.map(cell_text, na_action="ignore"), sort=True)
    return np.where(codes < 0, np.nan, codes), pd.Series(distinct).infer_objects()


def finite_numbers(answers: pd.Series) -> np.ndarray:
    numbers, _ = numbers_of(answers)
    if (is_bad := np.isnan(numbers)).any():
        example = cell_text(answers.iloc[is_bad.argmax()])
        raise InputError(f"{is_bad.sum():,} of the model's answers are not finite numbers, such as {example!r}.")
    return numbers


def _matrix(answers: pd.DataFrame) -> np.ndarray:
    return np.column_stack([finite_numbers(column) for _, column in answers.items()])


def _probabilities(answers: pd.DataFrame) -> np.ndarray:
    """A column for each class. Scores that cannot be probabilities are logits."""
    scores = _matrix(answers)
    return scores if scores.min() >= 0 and scores.max() <= 1 else np.asarray(softmax(scores, axis=1))


def _class_positions(labels: pd.Series, classes: pd.Series, *, is_complete: bool) -> np.ndarray | None:
    """Each label's position in `classes`, or -1 for a class that the release lacks. None if they are not its classes.

    Labels may also be codes from 0, as `LabelEncoder` gives and XGBoost requires. If the labels are a model's complete
    list, there must then be a code for every class.
    """
    known = {value: position for position, value in enumerate(_canonical(classes))}
    codes, distinct = pd.factorize(labels)
    values = _canonical(pd.Series(distinct))
    positions = np.array([known.get(value, -1) for value in values])
    numbers, is_text = numbers_of(pd.Series(distinct))
    if (positions >= 0).all():
        return np.asarray(positions[codes])
    if np.isin(numbers, np.arange(len(classes))).all() and (len(numbers) == len(classes) or not is_complete):
        return np.asarray(numbers[codes])
    is_label = is_text | (positions >= 0) | is_complete & (numbers > 0)
    return np.asarray(positions[codes]) if (positions >= 0).any() and is_label.all() else None


def _canonical(labels: pd.Series) -> list[float | str]:
    """Labels as they compare after a trip through a file: 1, 1.0 and "1" are equal."""
    numbers, _ = numbers_of(labels)
    return [cell_text(label) if np.isnan(number) else number for label, number in zip(labels, numbers, strict=True)]


def _other_classes(labels: pd.Series, classes: pd.Series) -> InputError:
    theirs, ours = (", ".join(map(repr, map(cell_text, each.unique()[:MAX_CLASSES]))) for each in (labels, classes))
    return InputError(f"The model answers with {theirs}, but the target's classes are {ours}. {NAME_THE_CLASSES}")

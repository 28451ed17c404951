"""One test of a model, written up as evidence."""

from typing import Any

from ..detection.models import ModelDetection, detect_model
from ..errors import refusing_key_text
from ..files.sources import PathLike
from ..key import Key
from .pages import report_file


@refusing_key_text
def report_model(model: object, key: Key, record: PathLike, report: PathLike, **options: Any) -> ModelDetection:
    """As `detect_model`, and writes what the result does and does not prove to `report`, as one HTML page.

    Args:
        model: as for `detect_model`.
        key: the key of the record.
        record: the folder that was given as `record=` at release.
        report: the page to write. Only an earlier report is replaced.
        **options: any other keywords of `detect_model`.

    Returns:
        The result of `detect_model`.

    Raises:
        InputError: as `detect_model` does, or if the page cannot be written.

    Examples:
        >>> report_model(forest, key, "deliveries.record", "model.html", target="left")  # doctest: +SKIP
    """
    with report_file(report) as write:
        result = detect_model(model, key, record, **options)
        write("model.html", result=result, target=result.target, releases=result.releases)
    return result

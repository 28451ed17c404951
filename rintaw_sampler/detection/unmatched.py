"""Says why a record did not show the mark in a table, and what to try."""

from ..format.cells import Cells
from ..format.values import normal_name
from ..matching.joins import counts_rows, named_pairs
from ..record.frames import original_names
from .config import DetectConfig
from .result import Detection, listed

NO_COLUMNS = "None of its columns could be matched to the record's."
GIVE_COLUMNS = "If columns were renamed or transformed, say which is which, with columns= or --match-column."


def why_unmatched(config: DetectConfig, cells: Cells, result: Detection) -> str | None:
    """The advice for a table in which the mark was not found. `result` has its counts of identical rows."""
    families = [family for release in config.each_release for family in release.families]
    family = max(families, key=lambda each: len(named_pairs(cells, each, config.stated)))
    pairs = named_pairs(cells, family, config.stated)
    named = [column for column in cells.columns if column.label in pairs]
    compared = result.compared_columns
    sentences = []

    if result.withheld_rows == result.compared_rows and compared:
        sentences.append(f"Its rows cannot be told from withheld ones by {listed(compared)}.")
    elif not compared:
        sentences.append(NO_COLUMNS)
        late = _made_afterwards(config) - family.names.keys() | counts_rows(cells) & pairs.keys()
        if names := [column.name for column in cells.columns if column.label in late]:
            sentences.append(f"The values of {listed(names)} were given after the rows were chosen, and show nothing.")
    elif not result.identical_rows and result.verdict == "not found":
        sentences.append(f"It has {len(named):,} of the record's columns, but its rows do not match the released ones.")

    missing = [family.names[label] for label in family.facts.labels if label not in pairs.values()]
    if missing and len(named) < len(cells.columns):
        sentences += [f"No column has the name of the record's {listed(missing)}.", GIVE_COLUMNS]
    return " ".join(sentences) or None


def _made_afterwards(config: DetectConfig) -> set[str]:
    """The labels of the columns that the first delivery of each release was given on its way out."""
    firsts = (each.record.deliveries[:1] for each in config.each_release if each.record is not None)
    files = [path for deliveries in firsts for delivery in deliveries for path in delivery.files[1:]]
    return {normal_name(name) for path in files for name in original_names(path)}

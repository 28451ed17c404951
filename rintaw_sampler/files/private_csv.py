"""Python's CSV parser, with a limit of our own on the length of a cell.

`csv.field_size_limit` holds for the whole program, so raising it, even briefly, would change how the user's own code
reads. The limit belongs to the parser's module, though, and a second instance of that module has its own.
"""

import importlib.util
from typing import Any

LONGEST_LINE = 2**25

_spec: Any = importlib.util.find_spec("_csv")
csv: Any = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(csv)
csv.field_size_limit(LONGEST_LINE)

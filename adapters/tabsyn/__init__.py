"""TabSyn checkpoints as generators, with none of the original's code."""

from .adapter import TabSynAdapter
from .model import TabSyn
from .solvers import Multistep, Original

__all__ = ["Multistep", "Original", "TabSyn", "TabSynAdapter"]

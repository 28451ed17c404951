"""The adapters for SDV's synthesizers, on SDV 2 and the last SDV 1."""

from .adapter import SDVAdapter
from .hma import HMAAdapter
from .par import PARAdapter

__all__ = ["HMAAdapter", "PARAdapter", "SDVAdapter"]

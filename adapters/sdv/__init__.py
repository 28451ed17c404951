"""The adapter for SDV's single-table synthesizers, on SDV 2 and the last SDV 1."""

from .adapter import SDVAdapter

__all__ = ["SDVAdapter"]

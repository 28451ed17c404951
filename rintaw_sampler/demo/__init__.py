"""A made-up table for examples, and `rintaw demo`."""

from .table import customers

__all__ = ["customers"]

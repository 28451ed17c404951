"""Sampling and detection on a Ray cluster. Ray is imported only when a job starts."""

from .detecting import detect, trace
from .generating import Shards, sample
from .runtime import ClusterError, local

__all__ = ["ClusterError", "Shards", "detect", "local", "sample", "trace"]

"""Tables in files: reading them as people save them, and writing them whole or not at all."""

from .names import read_names
from .reading import read_batches, read_table
from .sources import file_digest
from .writing import write_batches

__all__ = ["file_digest", "read_batches", "read_names", "read_table", "write_batches"]

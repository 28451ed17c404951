"""Tables in files and databases: reading them as people keep them, and writing them whole or not at all."""

from .catalog import TableSource, tables_in
from .digests import file_digest, source_files
from .names import read_names
from .reading import read_batches, read_table
from .writing import write_batches, write_report_table

__all__ = [
    "TableSource",
    "file_digest",
    "read_batches",
    "read_names",
    "read_table",
    "source_files",
    "tables_in",
    "write_batches",
    "write_report_table",
]

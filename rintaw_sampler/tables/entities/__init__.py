"""Entities: a root row with all that hangs from it, or one whole sequence. They are kept or dropped whole."""

from .entities import Entities
from .ids import joined
from .reading import read_entities, read_sequences
from .schema import Relationships, Schema

__all__ = ["Entities", "Relationships", "Schema", "joined", "read_entities", "read_sequences"]

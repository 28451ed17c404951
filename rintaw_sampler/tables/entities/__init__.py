"""Entities: a root row with all that hangs from it, or one whole sequence. They are kept or dropped whole."""

from .entities import Entities as Entities
from .ids import joined as joined
from .reading import read_entities as read_entities
from .reading import read_sequences as read_sequences
from .schema import Relationships as Relationships
from .schema import Schema as Schema

"""Refuses a saved function that another version of Python compiled, since calling it would crash the interpreter.

cloudpickle saves a lambda, a closure or anything from a script's `__main__` as its bytecode.
"""

import dis
import pickle
from importlib.util import MAGIC_NUMBER
from types import CodeType
from typing import IO, Any

from ..errors import InputError

_OTHER_PYTHON = (
    "The saved model includes a function that another version of Python compiled, and this one cannot run it. "
    "Wrap the model in a new WatermarkedSampler with the same key. What it marked before is still detected."
)


def note_python(file: IO[bytes]) -> None:
    """Appends the version of this Python's bytecode."""
    pickle.dump(MAGIC_NUMBER, file)


class CheckingUnpickler(pickle.Unpickler):
    """Looks at each piece of bytecode as it is loaded."""

    has_bytecode = False

    def require_same_python(self, noted: bytes) -> None:
        """`noted` is the rest of the file, which is empty in one that was written without `note_python`."""
        if self.has_bytecode and noted and pickle.loads(noted) != MAGIC_NUMBER:
            raise InputError(_OTHER_PYTHON)

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if module.startswith("cloudpickle") and name == "_builtin_type":
            return lambda kind: self._code if kind == "CodeType" else found(kind)
        return found

    def _code(self, *fields: Any) -> CodeType:
        """All code has a RESUME among its first instructions, and each Python before 3.14 gave that another number."""
        self.has_bytecode = True
        bytecode = next(field for field in fields if isinstance(field, bytes))
        preamble = {dis.opmap[name] for name in ("MAKE_CELL", "COPY_FREE_VARS", "RETURN_GENERATOR", "POP_TOP")}
        first = next((opcode for opcode in bytecode[::2] if opcode not in {*preamble, dis.EXTENDED_ARG}), None)
        if first != dis.opmap["RESUME"]:
            raise InputError(_OTHER_PYTHON)
        return CodeType(*fields)

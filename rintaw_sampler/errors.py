"""The errors that the library raises on purpose."""


class RintawError(Exception):
    """The base of every error that the library raises on purpose."""


class InputError(RintawError, ValueError):
    """An argument, table or file that cannot be used."""


class GeneratorError(RintawError):
    """A model that cannot be wrapped, or that misbehaved while it was sampled."""


class TooLittleVariety(GeneratorError):
    """Rows that are too alike to carry a mark."""

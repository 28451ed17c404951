"""The mathematics of the mark, as functions on tensors. docs/specification.md states it in words."""

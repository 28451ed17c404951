"""Choosing the marked rows among candidates."""

"""Adapters for SDV, ctgan and TabSyn. Importing one does not import the library that it adapts."""

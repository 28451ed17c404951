"""From a suspect table to a verdict."""

"""The `rintaw` command."""

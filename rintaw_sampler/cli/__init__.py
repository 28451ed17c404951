"""The `rintaw` command, with one module for each command or family of commands.

Each command imports what it needs when it runs, so that `--help` loads neither torch nor pandas.
"""

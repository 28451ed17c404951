"""`rintaw demo`."""

from argparse import Namespace

from .parser import Commands, add_command


def add_commands(commands: Commands) -> None:
    add_command(commands, "demo", _demo, "fit a small model, then mark, edit and detect its rows")


def _demo(args: Namespace) -> int:
    from ..demo.walkthrough import run

    run()
    return 0

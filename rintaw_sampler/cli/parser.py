"""An argument parser that raises its errors, and refuses an option that is given twice."""

import argparse
from collections.abc import Callable
from typing import Any, NoReturn

from ..errors import InputError

type Commands = argparse._SubParsersAction[Parser]


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.register("action", None, _StoreOnce)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


class _StoreOnce(argparse.Action):
    """argparse's own action keeps the last value, so `--key a --key b` would report on b alone."""

    def __call__(self, parser: argparse.ArgumentParser, args: argparse.Namespace, value: Any, _: Any = None) -> None:
        given = vars(args).setdefault("_given", set())
        if self.dest in given:
            raise argparse.ArgumentError(self, "can be given only once")
        given.add(self.dest)
        setattr(args, self.dest, value)


def add_command(commands: Commands, name: str, run: Callable[[argparse.Namespace], int], summary: str) -> Parser:
    """A new command. `run` takes its arguments, and gives its exit status."""
    parser = commands.add_parser(name, help=summary, description=summary)
    parser.set_defaults(run=run)
    return parser

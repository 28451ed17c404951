"""`rintaw keygen`."""

from argparse import Namespace

from ..key import Key
from .parser import Commands, add_command


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "keygen", _keygen, "write a new key file")
    parser.add_argument("key", metavar="KEY", help="the file to create")


def _keygen(args: Namespace) -> int:
    key = Key.generate()
    key.save(args.key)
    print(f"Wrote the key {key.fingerprint} to {args.key}. Back it up, and keep it secret.")
    return 0

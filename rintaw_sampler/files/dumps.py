"""SQL dumps, as pg_dump, mysqldump and SQLite write them. Their rows are picked out, and nothing in them is run."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby, islice
from typing import IO

import pandas as pd

from ..errors import InputError
from .guesses import unescaped
from .sources import Listing, Source, batch_rows, decoded

LONGEST_DUMP = 2**28
_TOKEN = r"""(?:\s|--[^\n]*|/\*.*?\*/|^\\[^\n]*|^go\b)*+
    (e'(?:[^'\\]++|\\.|'')*+' | n?'(?:%s|'')*+' | "(?:[^"]|"")*+" | `[^`]*+` | \[[^\]\n]*+\] | (\$\w*\$).*?\2
    | [-+]?\d[\d.]*+(?:e[-+]?\d+)?\b | \w+ | \S)"""
_END_OF_COPY = re.compile(r"^\\\.\r?$", re.MULTILINE)
_MYSQL = re.compile(r"(?i)^(-- (mysql|mariadb|phpmyadmin)|/\*[!M]|(insert (\w+ )*into|create table[ \w]*) `)", re.M)
_CONSTRAINTS = {"constraint", "primary", "foreign", "unique", "check", "key", "index", "fulltext", "spatial"}

Row = tuple[str, tuple[str, ...], list[str | None]]  # its table, the columns, and the cells


def list_dump(source: Source) -> Listing:
    """The tables that have rows. If the dump breaks off, those before the break are kept."""
    listing = Listing()
    with decoded(source) as text:
        try:
            for table, names, _ in _rows(text):
                listing.tables.setdefault(table, names)
        except InputError as error:
            if not listing.tables:
                raise
            listing.unreadable["the end of the dump"] = str(error)
    if not listing.tables:
        raise InputError("it is a SQL dump with no rows")
    return listing


def read_dump(source: Source, exact: bool) -> Iterator[pd.DataFrame]:
    if exact:
        raise InputError("it is a SQL dump, whose cells only its database can give exactly; restore it first")
    with decoded(source) as text:
        for names, run in groupby(_rows_of(text, source.table), lambda row: row[1]):
            while rows := [cells for _, _, cells in islice(run, batch_rows(4 * len(names) or 1000))]:
                if names and any(len(cells) != len(names) for cells in rows):
                    raise InputError(f"the SQL dump has rows that do not match the columns of {source.table!r}")
                yield pd.DataFrame(rows, columns=names or None, dtype=object)


def _rows_of(text: IO[str], table: str | None) -> Iterator[Row]:
    with suppress(InputError):  # The listing names a break in the dump.
        yield from (row for row in _rows(text) if row[0] == table)


def _rows(stream: IO[str]) -> Iterator[Row]:
    if len(text := stream.read(LONGEST_DUMP)) == LONGEST_DUMP:
        raise InputError(
            f"it is a SQL dump of over {LONGEST_DUMP:,} characters; restore it, and give the database's URL"
        )
    is_mysql = _MYSQL.search(text, 0, 2**16) is not None  # where a backslash escapes in every string
    token = re.compile(_TOKEN % (r"[^'\\]++|\\." if is_mysql else "[^']++"), re.I | re.S | re.M | re.X)
    created: dict[str, tuple[str, ...]] = {}
    statement: list[str] = []
    at = 0
    while found := token.match(text, at):
        at = found.end()
        is_new = found[1].lower() in ("insert", "create") and text[found.start(1) - 1] == "\n"  # SQL Server has no ;
        if found[1] != ";" and not is_new:
            statement.append(found[1])
            if found[1] == "'":
                raise InputError("it is a SQL dump in which a quote never closes")
            continue
        yield from _inserted(statement, created, is_mysql)
        if [word.lower() for word in statement[:1] + statement[-2:]] == ["copy", "from", "stdin"]:
            end = _END_OF_COPY.search(text, at)
            table, names, _ = _target(statement, created)
            lines = re.compile(r"[^\r\n]+").finditer(text, at, at := end.start() if end else len(text))
            yield from ((table, names, [None if c == r"\N" else unescaped(c) for c in m[0].split("\t")]) for m in lines)
        statement = [found[1]] if is_new else []
    yield from _inserted(statement, created, is_mysql)


def _inserted(statement: list[str], created: dict[str, tuple[str, ...]], is_mysql: bool) -> Iterator[Row]:
    start = [word.lower() for word in statement[:4]]
    if start[:1] == ["create"] and "table" in start:
        table, names, _ = _target(statement, {})
        created[table] = names
    elif start[:1] in (["insert"], ["replace"]):
        table, names, rest = _target(statement, created)
        at = next((i for i, word in enumerate(rest) if word.lower() == "values"), len(rest))
        while (
            rest[at + 1 : at + 2] == ["("] and rest[at].lower() in ("values", ",") and not table.startswith("sqlite_")
        ):
            items, at = _list(rest, at + 1)
            yield table, names, [_value(item, is_mysql) for item in items]


def _target(statement: list[str], created: dict[str, tuple[str, ...]]) -> tuple[str, tuple[str, ...], list[str]]:
    """The table that a statement names, its columns, and what follows them."""
    ends = (i for i, word in enumerate(statement) if word.lower() in ("(", "values", "from", "overriding", "select"))
    at = next(ends, len(statement))
    schema = _name(statement[at - 3]) if at > 3 and statement[at - 2] == "." else "public"
    table = ("" if schema in ("public", "main", "dbo") else f"{schema}.") + _name(statement[at - 1])
    if statement[at : at + 1] != ["("]:
        return table, created.get(table, ()), statement[at:]
    items, at = _list(statement, at)
    names = [item[0] for item in items if item and not (item[0].lower() in _CONSTRAINTS and "(" in item)]
    return table, tuple(map(_name, names)), statement[at:]


def _list(tokens: list[str], start: int) -> tuple[list[list[str]], int]:
    """The items between the bracket at `start` and its partner, and the place after that."""
    items: list[list[str]] = [[]]
    depth = 0
    for at in range(start + 1, len(tokens)):
        if (depth := depth + (tokens[at] == "(") - (tokens[at] == ")")) < 0:
            return items, at + 1
        if tokens[at] == "," and not depth:
            items.append([])
        else:
            items[-1].append(tokens[at])
    raise InputError("it is a SQL dump that ends in the middle of a statement")


def _name(token: str) -> str:
    return token[1:-1].replace('""', '"') if token[0] in "\"`['" else token


def _value(tokens: list[str], is_mysql: bool) -> str | None:
    """A literal, without any cast or function around it."""
    if (string := next((token for token in tokens if token.endswith("'")), None)) is None:
        tokens = tokens[2:3] if "".join(tokens[:2]).lower() == "cast(" else tokens
        return None if (text := "".join(tokens)).lower() == "null" else text
    text = string[string.index("'") + 1 : -1]
    if tokens[0].lower() == "unistr":  # SQLite's two ways to write a line end
        text = re.sub(r"\\u([0-9a-f]{4})|\\\\", lambda code: chr(int(code[1] or "5c", 16)), text)
    elif tokens[0].lower() == "replace":
        text = text.replace(r"\n", "\n").replace(r"\r", "\r")
    elif is_mysql or string[0] in "eE":
        return re.sub(r"''|\\(.)", lambda found: unescaped(found[0])[-1], text, flags=re.DOTALL)
    return text.replace("''", "'")

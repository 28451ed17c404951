"""SQL dumps, as pg_dump, mysqldump and SQLite write them. Their rows are picked out, and nothing in them is run."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby, islice, takewhile

import pandas as pd

from ..errors import InputError
from .guesses import unescaped
from .sources import Listing, Source, batch_rows, decoded

LONGEST_DUMP = 2**28
_COMMENT = r"--[^\n]*|/\*.*?\*/|^\\[^\n]*|^go\b"
_QUOTED = r"""e'(?:[^'\\]++|\\.|'')*+' | n?'(?:%s|'')*+' | "(?:[^"]|"")*+" | `[^`]*+` | \[[^\]\n]*+\]
    | (?P<tag>\$\w*\$).*?(?P=tag)"""
_TOKEN = rf"(?:\s|{_COMMENT})*+ ({_QUOTED} | [-+]?\d[\d.]*+(?:e[-+]?\d+)?\b | \w+ | \S | \Z)"
# SQL Server writes no semicolons, so a line that starts with INSERT or CREATE also ends a statement.
_STATEMENT = rf"(?:[\d,(). ]++ | {_COMMENT} | {_QUOTED} | \w++ | (?!\n(?:insert|create)\b)[^;'])*+"
_END_OF_COPY = re.compile(r"^\\\.\r?$", re.MULTILINE)
_MYSQL = re.compile(r"(?i)^(-- (mysql|mariadb|phpmyadmin)|/\*[!M]|(insert (\w+ )*into|create table[ \w]*) `)", re.M)
_CONSTRAINTS = {"constraint", "primary", "foreign", "unique", "check", "key", "index", "fulltext", "spatial"}
_BITS = {"\0": "0", "\1": "1"}  # MySQL's booleans of type BIT(1)

Rows = Iterator[list[str | bytes | None]]


def list_dump(source: Source) -> Listing:
    """The tables that have rows. If the dump breaks off, those before the break are kept."""
    listing = Listing()
    try:
        for table, names, _ in _insertions(source):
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
    for names, run in groupby(_rows(source), lambda row: row[0]):
        while rows := [cells for _, cells in islice(run, batch_rows(4 * len(names) or 1000))]:
            if names and any(len(cells) != len(names) for cells in rows):
                raise InputError(f"the SQL dump has rows that do not match the columns of {source.table!r}")
            yield pd.DataFrame(rows, columns=names or None, dtype=object)


def _rows(source: Source) -> Iterator[tuple[tuple[str, ...], list[str | bytes | None]]]:
    with suppress(InputError):  # The listing names a break in the dump.
        for table, names, rows in _insertions(source):
            if table == source.table:
                yield from ((names, cells) for cells in rows)


def _insertions(source: Source) -> Iterator[tuple[str, tuple[str, ...], Rows]]:
    """The table, the columns and the rows of each INSERT or COPY. Rows are parsed only if they are asked for."""
    with decoded(source, errors="surrogateescape") as stream:  # mysqldump writes binary cells as they are.
        if len(text := stream.read(LONGEST_DUMP)) == LONGEST_DUMP:
            raise InputError(f"it is a SQL dump of over {LONGEST_DUMP:,} characters; restore it, and give the URL")
    is_mysql = _MYSQL.search(text, 0, 2**16) is not None  # where a backslash escapes in every string
    in_string = r"[^'\\]++|\\." if is_mysql else "[^']++"
    token, statement = (re.compile(each % in_string, re.I | re.S | re.M | re.X) for each in (_TOKEN, _STATEMENT))
    created: dict[str, tuple[str, ...]] = {}
    at = 0
    while at < len(text) and (found := statement.match(text, at)):
        if text.startswith("'", found.end()):
            raise InputError("it is a SQL dump in which a quote never closes")
        tokens = (each[1] for each in token.finditer(text, at, found.end()) if each[1])
        head = list(takewhile(lambda word: word.lower() != "values", tokens))
        words, at = [word.lower() for word in head], found.end() + 1
        if words[:1] == ["create"] and "table" in words[:4]:
            table, created[table] = _target(head, {})
        elif words[:1] + words[-2:] == ["copy", "from", "stdin"]:
            end = _END_OF_COPY.search(text, at)
            block = text[at : (at := end.start() if end else len(text))]
            if block.strip():
                yield *_target(head, created), _copied(block)
        elif words[:1] in (["insert"], ["replace"]):
            if at > len(text) and found[0].count("(") > found[0].count(")") and not text.rstrip().endswith(")"):
                raise InputError("it is a SQL dump that ends in the middle of a statement")
            table, names = _target(head, created)
            if next(tokens, None) == "(" and not table.startswith("sqlite_"):
                yield table, names, _values(tokens, is_mysql)


def _copied(block: str) -> Rows:
    for line in re.finditer(r"[^\r\n]+", block):
        yield [None if cell == r"\N" else unescaped(cell) for cell in line[0].split("\t")]


def _values(tokens: Iterator[str], is_mysql: bool) -> Rows:
    """The rows of an INSERT, from just after the first bracket."""
    while True:
        yield [_value(item, is_mysql) for item in _list(tokens)]
        if list(islice(tokens, 2)) != [",", "("]:
            return


def _target(head: list[str], created: dict[str, tuple[str, ...]]) -> tuple[str, tuple[str, ...]]:
    """The table that a statement names, and its columns."""
    at = next((i for i, word in enumerate(head) if word.lower() in ("(", "from", "overriding", "select")), len(head))
    schema = _name(head[at - 3]) if at > 3 and head[at - 2] == "." else "public"
    table = ("" if schema in ("public", "main", "dbo") else f"{schema}.") + _name(head[at - 1])
    if head[at : at + 1] != ["("]:
        return table, created.get(table, ())
    items = _list(iter(head[at + 1 :]))
    names = [item[0] for item in items if item and not (item[0].lower() in _CONSTRAINTS and "(" in item)]
    return table, tuple(map(_name, names))


def _list(tokens: Iterator[str]) -> list[list[str]]:
    """The items up to the partner of a bracket that has just opened."""
    items: list[list[str]] = [[]]
    depth = 0
    for token in tokens:
        if (depth := depth + (token == "(") - (token == ")")) < 0:
            break
        if token == "," and not depth:
            items.append([])
        else:
            items[-1].append(token)
    return items


def _name(token: str) -> str:
    return token[1:-1].replace('""', '"') if token[0] in "\"`['" else token


def _value(tokens: list[str], is_mysql: bool) -> str | bytes | None:
    """A literal, without any cast or function around it."""
    if is_mysql and len(tokens) <= 2 and (bit := re.fullmatch(r"0x0([01])|b'([01])'", "".join(tokens))):
        return bit[1] or bit[2]
    if (string := next((token for token in tokens if token.endswith("'")), None)) is None:
        tokens = tokens[2:3] if "".join(tokens[:2]).lower() == "cast(" else tokens
        return None if (text := "".join(tokens)).lower() == "null" else text
    text = string[string.index("'") + 1 : -1]
    if tokens[0].lower() == "unistr":  # SQLite's two ways to write a line end
        text = re.sub(r"\\u([0-9a-f]{4})|\\\\", lambda code: chr(int(code[1] or "5c", 16)), text)
    elif tokens[0].lower() == "replace":
        text = text.replace(r"\n", "\n").replace(r"\r", "\r")
    elif is_mysql or string[0] in "eE":
        text = re.sub(r"''|\\.", lambda found: unescaped(found[0].replace(r"\Z", "\x1a"))[-1], text, flags=re.DOTALL)
        if tokens[0].lower() != "_binary":
            return text
        return _BITS.get(text) or text.encode(errors="surrogateescape")
    return text.replace("''", "'")

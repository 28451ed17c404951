"""A bundle's report. It follows from the finding and the record alone, so an auditor can make it again byte for byte.

Stored bundles verify only while that stays so. Never change what this module or its template writes: give other words
a new format of the finding, with a template of its own.
"""

import hashlib
import re

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import escape

from ..record.folder import Record
from ..record.statements import latest_statement
from .finding import Finding

# Control, direction and broken characters. They are listed, since `str.isprintable` changes with Python's version.
_INVISIBLE = re.compile("[\x00-\x1f\x7f-\xa0\xad\u061c\u200b-\u200f\u2028-\u202f\u205f-\u206f\ud800-\udfff\ufeff]")
_MAX_FORMAT_1_NAME = 100  # Longer names were cut short in the report.


def render(finding: Finding, record: Record) -> bytes:
    """The page for a finding in the current format."""
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: _visible(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(one_in=one_in, number="{:,}".format)
    name = "report" if finding.model is None else "model-report"
    page = environment.get_template(f"{name}-{finding.format}.html").render(
        finding=finding,
        result=finding.result,
        finding_sha256=hashlib.sha256(finding.content()).hexdigest(),
        record=summary(record),
        release=record.release,
        statement=latest_statement(record.path),
    )
    return page.encode()


def agrees_in_format_1(page: bytes, finding: Finding) -> bool:
    """Whether a report in format 1, which cannot be made again, gives the finding's hashes, figures and names."""
    result = finding.result
    facts = [finding.commitment, finding.table_sha256, f"p-value = {result.p_value:.3g}; z = {result.z:.1f}<"]
    if result.matched_rows:
        facts.append(f">{result.matched_rows:,} of its {result.rows:,} rows match")
    for name in (match.recipient for match in result.recipients):
        if name.isprintable() and len(name) <= _MAX_FORMAT_1_NAME:
            facts.append(f'Recipient</th><td><bdi class="name">{escape(name)}</bdi>')
    names_no_other = page.count(b">Recipient</th>") == len(result.recipients)
    return names_no_other and all(fact.encode(errors="replace") in page for fact in facts)


def summary(*records: Record) -> dict[str, object]:
    """What a reader needs to know of a record, or of those of several releases."""
    parts = [part for record in records for part in record.parts]
    dates = sorted(part.date[:10] for part in parts) or [records[0].date[:10]]
    return {
        "candidates": sum(part.rows for part in parts),
        "dates": list(dict.fromkeys([dates[0], dates[-1]])),
        "recipients": len({part.facts.recipient for part in parts} - {None}),
    }


def one_in(chance: float) -> str:
    """A chance in words. It is rounded so as never to seem smaller than it is."""
    if chance <= 1e-12:
        return "1 in a trillion"
    if chance > 0.01:
        return f"{-(-round(chance * 1e6) // 10_000)} in 100"
    odds = int(round(1 / chance, 6))
    return f"1 in {odds - odds % 10 ** (len(str(odds)) - 2):,}"


def _visible(text: str) -> str:
    return _INVISIBLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)

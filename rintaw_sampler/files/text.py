"""Which encoding a text file is in."""

import re
from contextlib import suppress
from itertools import islice
from typing import IO

BLOCK, MOST_BLOCKS = 2**17, 2**11  # A file that is ASCII for 256 MiB is taken for UTF-8.
# What Windows, and Excel on a Mac, save text in.
WESTERN, BALTIC, MAC, ASIAN = "cp1252", "cp1257", "mac-roman", ["cp932", "gb18030", "cp949", "big5hkscs"]
OTHER_ALPHABETS = ["cp1251", "cp1253", "cp1255", "cp1256", "cp874"]
CODE_PAGES = [WESTERN, BALTIC, MAC, *ASIAN, "cp1250", "cp1254"]
UNICODE = ["utf-8", "utf-8-sig", *(f"utf-{bits}{order}" for bits in (16, 32) for order in ("", "-le", "-be"))]
RIVAL, WESTERN_RIVAL, TIE = 0.5, 0.3, 0.8  # shares of the best code page's confidence
CLUELESS = 0.015  # a confidence that a few stray letters give
MOST_RIVALS = 4


def code_pages(stream: IO[bytes]) -> tuple[str, ...]:
    """The likeliest encoding, and its rivals: a few labels are often words in more than one code page."""
    blocks = islice(iter(lambda: stream.read(BLOCK), b""), MOST_BLOCKS)
    evidence = next((block for block in blocks if not block.isascii() or b"\0" in block), b"")
    if evidence and b"\0" not in evidence:  # Cells in ASCII would drown the few that tell.
        cells = re.split(rb"[,;\t\r\n]", evidence + stream.readline(BLOCK))
        evidence = b" ".join(cell for cell in cells if not cell.isascii())
    stream.seek(0)
    if not evidence:
        return ("utf-8",)
    import chardet

    # Letters that mostly stand within Latin words are accented ones, and not those of another alphabet.
    accented = re.findall(rb"(?<=[A-Za-z])[\x80-\xff]|[\x80-\xff](?=[A-Za-z])", evidence)
    is_latin = 2 * len(accented) > sum(byte > 127 for byte in evidence)
    possible = UNICODE + CODE_PAGES + ([] if is_latin else OTHER_ALPHABETS)
    found = chardet.detect_all(evidence, True, include_encodings=possible, compat_names=False)
    scores = {each["encoding"] or "utf-8": each["confidence"] for each in found}
    if (best := next(iter(scores))).startswith("utf"):
        return (best,)
    rivals = [
        name for name, score in scores.items() if score >= (WESTERN_RIVAL if name == WESTERN else RIVAL) * scores[best]
    ]
    if (is_clueless := scores[best] < CLUELESS) or best == MAC:
        rivals[1:1] = [name for name in (*ASIAN, WESTERN) if name in scores]
    # Western Europe's is the commonest by far, and its Nordic letters are often taken for Baltic ones.
    if is_clueless or best == BALTIC or scores.get(WESTERN, 0) >= TIE * scores[best]:
        rivals.insert(0, WESTERN)
    letters: dict[str, str] = {}
    for name in rivals:
        with suppress(UnicodeError):
            letters.setdefault(evidence.decode(name), name)
    return tuple(letters.values())[:MOST_RIVALS] or (best,)

"""Which encoding a text file is in."""

from functools import partial
from itertools import islice
from typing import IO

BLOCK, MOST_BLOCKS = 2**17, 2**11  # A file that is ASCII for 256 MiB is taken for UTF-8.
# What Windows, and Excel on a Mac, save text in. Western Europe's comes first.
CODE_PAGES = [*(f"cp{page}" for page in (1252, 1250, 1251, 1253, 1254, 1255, 1256, 1257, 874, 932, 949)), "gb18030"]
CODE_PAGES += ["big5", "mac-roman"]
UNICODE = ["utf-8", "utf-8-sig", *(f"utf-{bits}{order}" for bits in (16, 32) for order in ("", "-le", "-be"))]
RIVAL = 0.7  # A code page with this share of the best one's confidence may be the right one.
SURE = 0.05  # Below this confidence, so may Western Europe's.
MOST_RIVALS = 3


def code_pages(stream: IO[bytes]) -> tuple[str, ...]:
    """The likeliest encoding, and its rivals: a few labels are often words in more than one code page."""
    blocks = islice(iter(partial(stream.read, BLOCK), b""), MOST_BLOCKS)
    evidence = next((block for block in blocks if not block.isascii() or b"\0" in block), b"")
    stream.seek(0)
    if not evidence:
        return ("utf-8",)
    import chardet

    found = chardet.detect_all(evidence, True, include_encodings=UNICODE + CODE_PAGES, compat_names=False)
    best = found[0]
    if (best["encoding"] or "utf-8").startswith("utf"):
        return (best["encoding"] or "utf-8",)
    rivals = [str(each["encoding"]) for each in found if each["confidence"] >= RIVAL * best["confidence"]]
    letters: dict[str, str] = {}
    for name in rivals[:MOST_RIVALS] + CODE_PAGES[: best["confidence"] < SURE]:
        letters.setdefault(evidence.decode(name, "replace"), name)
    return tuple(letters.values())

"""Recognises UTF-8 text that was decoded as Windows-1252 or Latin-1 before it was saved."""

import re

_CONTINUATION = f"[\x80-\xbf{bytes(range(0x80, 0xA0)).decode('cp1252', errors='ignore')}]"
_SEQUENCE = f"[Â-ß]{_CONTINUATION}|[à-ï]{_CONTINUATION}{{2}}"
# One arbitrary sequence is no evidence: correct text has some, such as the end of „groß“.
_MOJIBAKE = re.compile(
    f"[ÂÃ]{_CONTINUATION}"  # Latin-1 letters and signs
    f"|[a-z][ÄÅ]{_CONTINUATION}|[ÄÅ]{_CONTINUATION}[a-z]"  # Latin Extended-A letters
    f"|â{_CONTINUATION}{{2}}"  # punctuation
    "|ð[Ÿ\x9f]"  # emoji
    f"|(?:{_SEQUENCE}){{2}}"  # words in other scripts
)


def is_mojibake(text: str) -> bool:
    return not text.isascii() and _MOJIBAKE.search(text) is not None

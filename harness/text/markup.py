"""Removes scraping artifacts from text: HTML entities, HTML tags and C1 control characters."""

import html
import re

import regex

_ENTITY = regex.compile(r"&(?:amp;)*(#?\w{1,31};)")  # Scraped text is often escaped twice.
# An entity that lost its "&". Only those for punctuation, so that "#12;" remains a number.
_BROKEN_ENTITY = re.compile(
    r"(?<![&;])#(?:0?3[4689]|133|14[5-8]|15[01]|160|82[12]\d|8230|x2[27]);"
    r"|(?<![&\w])(?:quot;|apos;|nbsp;|[lg]t;|amp;(?=\S))"
)
_ELEMENT_NAMES = (
    "a|abbr|article|b|big|blockquote|body|br|button|caption|center|cite|code|dd|del|div|dl|dt|em|"
    "figcaption|figure|font|footer|form|h[1-6]|head|header|hr|html|i|iframe|img|input|ins|li|link|"
    "mark|meta|nav|ol|p|pre|script|section|small|span|strike|strong|style|sub|sup|table|tbody|td|"
    "tfoot|th|thead|title|tr|tt|u|ul|wbr"
)
# Known names and name=value attributes only, so that "<user>" and "a<b and c>d" remain. No match
# extends past the next "<", which keeps the search linear.
_ATTRIBUTE = r"""[\w:-]+=(?:"[^"<]*"|'[^'<]*'|[^\s"'<>]+)"""
_TAG = re.compile(rf"</?(?:{_ELEMENT_NAMES})(?:\s+{_ATTRIBUTE})*\s*/?>", re.IGNORECASE)
_C1_CONTROL = re.compile(r"[\x80-\x9f]")


def decode_entities(text: str) -> str:
    return _ENTITY.sub(lambda entity: html.unescape(f"&{entity[1]}"), text)


def remove_markup(text: str) -> str:
    """Unescape entities, replace tags with spaces, and decode C1 controls as Windows-1252."""
    if ";" in text:
        text = _BROKEN_ENTITY.sub(r"&\g<0>", decode_entities(text))
        text = decode_entities(text)
    if "<" in text:
        text = _TAG.sub(" ", text)
    return text if text.isascii() else _C1_CONTROL.sub(_decode_control, text)


def _decode_control(control: re.Match[str]) -> str:
    return control[0].encode("latin-1").decode("cp1252", errors="ignore")

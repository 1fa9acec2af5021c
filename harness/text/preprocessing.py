"""Text-to-text steps that the engine applies before any architecture sees a text."""

import html
import unicodedata
from collections.abc import Sequence
from typing import Literal

import regex

from harness.text.tokenizer import HASHTAG_BOUNDARY
from harness.utils.serialization import StrictModel

_KEYCAP = r"[#*0-9]\uFE0F?\u20E3"
# A "#" or a digit in a URL, mention, HTML entity or emoticon starts no hashtag or number.
_SKIP_OTHER_TOKENS = (
    rf"(?:(?i:https?://|www\.|pic\.twitter\.com/)[!-~]*|(?<!\w)@\w+|MENTION\d+|{_KEYCAP}"
    r"|&(?:amp;)?#?\w{1,31};|<3++(?![.,]?\d))(*SKIP)(*FAIL)|"
)
_HASHTAG = regex.compile(_SKIP_OTHER_TOKENS + r"#(?=[\d_]*+\p{L})(\w+)")
_NUMBER = regex.compile(_SKIP_OTHER_TOKENS + r"\p{N}+(?:[.,:]\p{N}+)*")
_EMOJI = regex.compile(rf"(?![©®™])(?=[\p{{Extended_Pictographic}}\p{{RI}}]|{_KEYCAP})\X")
_EMOJI_MODIFIER = regex.compile(r"[\p{M}\p{Cf}\p{Emoji_Modifier}]")
_NUMERIC_ENTITY = regex.compile(r"&#(?:\d{1,7}|[xX][0-9a-fA-F]{1,6});")


class Preprocessing(StrictModel, frozen=True):
    """Saved models depend on each value's exact output. To change one, add a new value."""

    case: Literal["keep", "lower"] = "keep"
    hashtags: Literal["keep", "words", "remove"] = "keep"
    emoji: Literal["keep", "names", "remove"] = "keep"
    numbers: Literal["keep", "remove"] = "keep"

    def transform_texts(self, texts: Sequence[str]) -> Sequence[str]:
        return texts if self == Preprocessing() else list(map(self._transform_text, texts))

    def _transform_text(self, original: str) -> str:
        text = original
        if self.hashtags != "keep":
            text = _HASHTAG.sub(_split_hashtag if self.hashtags == "words" else " ", text)
        if self.numbers == "remove":
            text = _NUMBER.sub("", text)
        if self.emoji != "keep":
            text = _NUMERIC_ENTITY.sub(_decode_emoji_entity, text)
            text = _EMOJI.sub(_describe_emoji if self.emoji == "names" else " ", text)
        if text != original:  # an encoder has tokens for the spaces that a replacement leaves
            text = " ".join(text.split())
        return text.lower() if self.case == "lower" else text


def _split_hashtag(hashtag: regex.Match[str]) -> str:
    return f" {HASHTAG_BOUNDARY.sub(' ', hashtag[1])}"


def _decode_emoji_entity(entity: regex.Match[str]) -> str:
    character = html.unescape(entity[0])
    return character if _EMOJI.match(character) or _EMOJI_MODIFIER.match(character) else entity[0]


def _describe_emoji(emoji: regex.Match[str]) -> str:
    """Return the Unicode names of its characters, or for a flag its country code."""
    names = [
        unicodedata.name(character, "emoji") for character in _EMOJI_MODIFIER.sub("", emoji[0])
    ]
    if names[0].startswith("REGIONAL INDICATOR"):
        names = ["flag", "".join(name[-1] for name in names)]
    return f" {' '.join(names).lower()} "

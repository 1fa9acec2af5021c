"""A tweet tokenizer that follows the conventions of GloVe Twitter, for all embeddings."""

import re
import unicodedata
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import lru_cache
from itertools import chain

import regex

from harness.text.markup import decode_entities, remove_markup
from harness.utils.context_variables import use_value
from harness.utils.errors import HarnessError

VERSION = 2
"""Part of the study key. To change any text's tokens, add a tokenizer and increment this."""

_active_version = ContextVar("tokenizer_version", default=VERSION)

# Chinese and Japanese put no spaces between words, so each character is a token.
_UNSPACED = r"[[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}]&&\p{L}]"
_LETTER = rf"[\p{{L}}--{_UNSPACED}]"
_MARKS = r"\p{M}\p{Join_Control}"
_LETTERS = rf"{_LETTER}[{_LETTER}{_MARKS}]*+"
_EYES = r"[:;=]['\-]?"
_TOKEN_END = r"(?![A-Za-z0-9])"
_MODIFIERS = r"[\p{M}\p{Emoji_Modifier}]*+"

# The first pattern to match wins. None may read far ahead and then fail: that takes quadratic time.
_MARKER_PATTERNS = {
    "url": rf"(?i:https?://|www\.\b|pic\.twitter\.com/)[!-~]*|\[URL\]|URL{_TOKEN_END}|<url>",
    "user": (
        rf"@USER{_TOKEN_END}|(?<![A-Za-z0-9])@[{_LETTER}{_MARKS}\d_]+"
        r"|\[USER\]|MENTION\d+|<user>"
    ),
    "heart": r"<3++(?![.,]?\d)",
    "smile": rf"{_EYES}(?:\)+|[D\]]++{_TOKEN_END})|\(-?:{_TOKEN_END}",
    "sadface": rf"{_EYES}\(++{_TOKEN_END}",
    "lolface": rf"{_EYES}[pP]++{_TOKEN_END}",
    "neutralface": rf"{_EYES}[/\\|]++{_TOKEN_END}",
    "number": rf"\p{{N}}+(?:[.,:]\p{{N}}+)*{_MODIFIERS}",
}
_TEXT_PATTERNS = {
    "word": rf"{_LETTERS}(?:(?:'|\*++){_LETTERS})*+",  # Keeps "o'clock" and "d**n" whole.
    "hashtag": r"#(?=[\d_]*+\p{L})\w+",
    "punctuation_run": r"[.!?]{2,}",
    "character": rf"{_UNSPACED}\p{{M}}*",
    # A flag is two regional indicators.
    "symbol": (
        rf"(?P<grapheme>\p{{RI}}{{2}}|\S){_MODIFIERS}"
        rf"(?P<repeats>(?P=grapheme){_MODIFIERS})*+"
    ),
}

# Most chunks are an ASCII word, hashtag or mention, followed by punctuation that no pattern above
# joins to it. These skip the scan, which tries every pattern at each token.
_SIMPLE_CHUNK = re.compile(
    r"(?:(?P<word>(?!URL)[A-Za-z]+)|#(?P<hashtag>[A-Za-z]+)|@(?!USER_)\w+)"
    r'(?P<punctuation>[.,!?:")…]*)',
    re.ASCII,
)

_INVISIBLE = r"[[\p{Default_Ignorable_Code_Point}\p{Cc}\p{Cs}]--\s]"
_EXCESS_MARKS = regex.compile(r"(?<=\p{Grapheme_Extend}{8})\p{Grapheme_Extend}+")
# NFKC would decompose emoji such as ™ and the Thai and Lao vowel "am".
_NFKC_EXEMPT = r"\u0e33\u0eb3\p{Extended_Pictographic}"
_ASCII_PUNCTUATION = str.maketrans("‘’ʼ´`“”„–—", "'''''\"\"\"--")

HASHTAG_BOUNDARY = regex.compile(r"_|(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll}{2})")
_CLITIC_SUFFIX = r"'(?:s|m|d|re|ve|ll)"
_CLITIC = regex.compile(rf"(n't|{_CLITIC_SUFFIX})(?='|$)")
_LETTER_RUN = regex.compile(r"(\p{L})\1{2,}")
_TRIPLE_CHARACTER = re.compile(r"(.)\1\1")  # A fast precondition of _LETTER_RUN.

# Tatweel, Arabic and Hebrew vowel marks, and the dot that lower-casing "İ" leaves.
_OPTIONAL_MARKS = regex.compile(
    r"(?V1)[\u0640\u064b-\u065f\u0670[\p{M}&&[\p{sc=Arabic}\p{sc=Hebrew}]]]+|(?<=[iI])\u0307+"
)
# Roman numerals, and compounds such as "schifffahrt" that join at a double consonant.
_VALID_TRIPLE = regex.compile(
    r"x{0,3}(?:i[vx]|v?i{0,3})|\p{L}+?[aeiouäöü]([flmnpst])\1\1(?!\1|ing)\p{L}{3,}"
)
_JOINERS_AND_MODIFIERS = regex.compile(r"[\p{Join_Control}\p{Emoji_Modifier}]+")


def tokenise(text: str, version: int | None = None) -> list[str]:
    """Split a text into lowercase tokens, with markers such as `<user>` and `<allcaps>`.

    Args:
        text: The text to tokenize.
        version: The tokenizer version. Defaults to the latest or, while a saved model is restored
            or predicts, to the version that the model was trained with.

    Returns:
        The tokens, in order.

    Raises:
        HarnessError: `version` is unknown.
    """
    return get_tokenizer(version).tokenize_text(text)


def clear_token_cache() -> None:
    for tokenizer in _TOKENIZERS.values():
        tokenizer.tokenize_chunk.cache_clear()


def get_tokenizer_version() -> int:
    """Return the version that `tokenise` defaults to."""
    return _active_version.get()


def use_tokenizer_version(version: int) -> AbstractContextManager[None]:
    """Make `version` the default of `tokenise` and of vector lookups, in the current thread."""
    return use_value(_active_version, version)


def check_tokenizer_version(version: int | None, source: object) -> int:
    """Return `version`, which the file `source` names, if this release implements it."""
    if version is None or version not in _TOKENIZERS:
        raise HarnessError(
            f"{source} needs tokenizer version {version}, and this harness has versions 1 to "
            f"{VERSION}. Upgrade sharedtask-harness, or train it again."
        )
    return version


def compute_word_key(word: str) -> str:
    """Return a key that is equal for a word and its token, despite character normalization.

    Parsed vectors store an index of these keys, so they are fixed to tokenizer version 2.
    """
    if word.isascii():
        return _normalize_elongation(word.lower())
    key = _normalize_elongation(_TOKENIZERS[2].clean_chunk(remove_markup(word)).lower())
    return unicodedata.normalize("NFKC", _JOINERS_AND_MODIFIERS.sub("", key).casefold())


def _compile_token_pattern(patterns: dict[str, str]) -> regex.Pattern[str]:
    groups = (f"(?P<{kind}>{pattern})" for kind, pattern in patterns.items())
    return regex.compile("|".join(groups), regex.VERSION1)


class _TokenizerV1:
    """Saved models and stored splits depend on each version's exact output."""

    token_pattern = _compile_token_pattern(_MARKER_PATTERNS | _TEXT_PATTERNS)
    invisible_pattern = regex.compile(rf"(?V1){_INVISIBLE}+")
    nfkc_pattern = regex.compile(rf"[^{_NFKC_EXEMPT}]+")

    def __init__(self) -> None:
        # No rule for a chunk looks across a space, so each distinct chunk is tokenized once.
        self.tokenize_chunk = lru_cache(maxsize=1 << 17)(self._tokenize_chunk)

    def tokenize_text(self, text: str) -> list[str]:
        return list(chain.from_iterable(map(self.tokenize_chunk, self.split_chunks(text))))

    def split_chunks(self, text: str) -> list[str]:
        """Return the parts of `text` that `tokenize_chunk` takes."""
        return text.split()

    def _tokenize_chunk(self, chunk: str) -> tuple[str, ...]:
        if not (match := _SIMPLE_CHUNK.fullmatch(chunk)):
            return tuple(self._scan_tokens(self.clean_chunk(chunk)))
        word, hashtag, punctuation = match.groups()
        if punctuation:
            return self.tokenize_chunk(chunk[: -len(punctuation)]) + self.tokenize_chunk(
                punctuation
            )
        if word:
            return self._tokenize_word(word)
        if hashtag:
            words = [hashtag] if hashtag.islower() else HASHTAG_BOUNDARY.split(hashtag)
            return ("<hashtag>", *chain.from_iterable(map(self.tokenize_chunk, words)))
        return ("<user>",)

    def clean_chunk(self, chunk: str) -> str:
        """Undo escaping and styling, and remove invisible characters."""
        if "&" in chunk:
            chunk = decode_entities(chunk)
        chunk = chunk.translate(_ASCII_PUNCTUATION)
        return chunk if chunk.isascii() and chunk.isprintable() else self.normalize_unicode(chunk)

    def normalize_unicode(self, chunk: str) -> str:
        # NFKC takes quadratic time on a long sequence of combining marks.
        chunk = _EXCESS_MARKS.sub("", self.invisible_pattern.sub("", chunk))
        if unicodedata.is_normalized("NFKC", chunk):
            return chunk
        return self.nfkc_pattern.sub(lambda run: unicodedata.normalize("NFKC", run[0]), chunk)

    def normalize_word(self, word: str) -> str:
        return _normalize_elongation(word)

    def _scan_tokens(self, text: str) -> list[str]:
        tokens: list[str] = []
        for match in self.token_pattern.finditer(text):
            match match.lastgroup:
                case "word":
                    tokens += self._tokenize_word(match[0])
                case "hashtag":
                    words = HASHTAG_BOUNDARY.sub(" ", match[0][1:])
                    tokens += ["<hashtag>", *self._scan_tokens(words)]
                case "punctuation_run":
                    tokens += [match[0][0], "<repeat>"]
                case "character" | "clitic":
                    tokens.append(match[0].lower())
                case "symbol":
                    tokens.append(match["grapheme"])
                    if match["repeats"]:
                        tokens.append("<repeat>")
                case marker:
                    tokens.append(f"<{marker}>")
        return tokens

    def _tokenize_word(self, word: str) -> tuple[str, ...]:
        lowercase = word.lower()
        has_triple = _TRIPLE_CHARACTER.search(lowercase)
        normalized = self.normalize_word(lowercase) if has_triple else lowercase
        tokens = tuple(filter(None, _CLITIC.split(normalized))) if "'" in word else (normalized,)
        if normalized != lowercase:
            tokens += ("<elong>",)
        if len(word) > 1 and word.partition("'")[0].isupper() and word[1] != "'":
            tokens += ("<allcaps>",)
        return tokens


class _TokenizerV2(_TokenizerV1):
    """Also removes markup and optional marks, and keeps detached clitics and valid spellings."""

    # The lookahead excludes an opening quotation mark: 's', 'd.c.', 're-elect'.
    token_pattern = _compile_token_pattern(
        _MARKER_PATTERNS | {"clitic": rf"(?i:{_CLITIC_SUFFIX})(?![\w'*]|[.\-]\w)"} | _TEXT_PATTERNS
    )
    # A zero-width joiner or non-joiner is spelling inside Persian and Indic words.
    invisible_pattern = regex.compile(
        rf"(?V1){_INVISIBLE}(?<![[\p{{scx=Arabic}}&&[\p{{L}}\p{{M}}]]\p{{ccc=Virama}}]"
        r"\p{Join_Control}(?=\p{L}))"
    )
    # NFKC would turn the Hangul letters of "ㅋㅋ" into conjoining jamo.
    nfkc_pattern = regex.compile(rf"[^{_NFKC_EXEMPT}\u3131-\u318e]+")

    def split_chunks(self, text: str) -> list[str]:
        return remove_markup(text).split()

    def normalize_unicode(self, chunk: str) -> str:
        return _OPTIONAL_MARKS.sub("", super().normalize_unicode(chunk).replace("İ", "I"))

    def normalize_word(self, word: str) -> str:
        normalized = _normalize_elongation(word)
        # No valid spelling loses over 3 letters. The bound also keeps the match linear.
        return (
            word
            if 0 < len(word) - len(normalized) <= 3 and _VALID_TRIPLE.fullmatch(word)
            else normalized
        )


_TOKENIZERS = {1: _TokenizerV1(), 2: _TokenizerV2()}


def get_tokenizer(version: int | None = None) -> _TokenizerV1:
    """Return the tokenizer of `version`, which has the same default as in `tokenise`."""
    version = _active_version.get() if version is None else version
    if version not in _TOKENIZERS:
        raise HarnessError(f"Unknown tokenizer version {version!r}: expected 1 to {VERSION}.")
    return _TOKENIZERS[version]


def _normalize_elongation(word: str) -> str:
    return _LETTER_RUN.sub(_replace_letter_run, word) if _TRIPLE_CHARACTER.search(word) else word


def _replace_letter_run(letter_run: regex.Match[str]) -> str:
    """Map "soooo" to "so" and "goooood" to "good". "www" and "iii" are unchanged."""
    if letter_run[0] == letter_run.string:
        return letter_run[1] * 3
    return letter_run[1] if letter_run.end() == len(letter_run.string) else letter_run[1] * 2

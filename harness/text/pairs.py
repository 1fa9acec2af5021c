"""Text pairs. A pair is one string, so that it is hashed, split and sent like any other text."""

from collections.abc import Iterable

PAIR_SEPARATOR = "\N{SYMBOL FOR RECORD SEPARATOR}"


def join_pair(first: str, second: str) -> str:
    """Return two texts as one string, from which `split_pair` recovers them."""
    parts = (text.replace(PAIR_SEPARATOR, " ").strip() for text in (first, second))
    return f" {PAIR_SEPARATOR} ".join(parts).strip()


def split_pair(text: str) -> tuple[str, str]:
    """Return the two texts of a pair.

    Args:
        text: An item of `texts` in a task of text pairs.
    """
    first, _, second = text.partition(PAIR_SEPARATOR)
    return first.strip(), second.strip()


def flatten_pairs(texts: Iterable[str]) -> list[str]:
    """Return the first pair's two texts, then the second pair's, and so on.

    Args:
        texts: The texts of a task of text pairs.
    """
    return [part for text in texts for part in split_pair(text)]

"""Unlabelled corpora, streamed line by line."""

import gzip
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from harness.storage.downloads import Download
from harness.utils.errors import HarnessError, format_unknown_name

_WIKITEXT = (
    "https://huggingface.co/datasets/Salesforce/wikitext/resolve/"
    "b08601e04326c79dfdd32d625aee71d232d685c3"
)
_TWEETEVAL = (
    "https://raw.githubusercontent.com/cardiffnlp/tweeteval/"
    "4fbd22cd78421f05b1ecdb4fc5725bc7a7bd8f66/datasets"
)
NAMED_CORPORA = {
    "wikipedia": {
        f"{_WIKITEXT}/wikitext-103-raw-v1/train-00000-of-00002.parquet": (
            "74da360f23826045b3e6ac6375411fdb15f003030aa74f2596ed08b857cb9212"
        ),
        f"{_WIKITEXT}/wikitext-103-raw-v1/train-00001-of-00002.parquet": (
            "ba090ac30dbf5461e8dcbdd1a1b8e6f3cf9c2c756d64f0c1220450acd514f720"
        ),
    },
    # Not TweetEval's `offensive` or `hate`, which hold the test tweets of OLID and AMI.
    "tweets": {
        f"{_TWEETEVAL}/emoji/train_text.txt": (
            "eacb6b0ee1fe2803d72a009c2e731fe07659f604318a979951d2f07c23c564a1"
        ),
        f"{_TWEETEVAL}/emoji/test_text.txt": (
            "e4de11de1597842c431dd67868e83322f5a432564dfd8558889ed8ac6a1a5e09"
        ),
    },
}
"""The URL and SHA-256 of each file of each named corpus."""

_WIKITEXT_ESCAPE = re.compile(r" @([-,.])@ ")  # WikiText has "well-known" as "well @-@ known"


@dataclass(frozen=True)
class TextCorpus:
    """The lines of some files (text, gzipped text or Parquet), or a list of texts."""

    name: str
    files: tuple[Path, ...] = ()
    texts: Sequence[str] = ()
    downloads: tuple[Download, ...] = ()
    """The downloads that create `files`."""

    def __post_init__(self) -> None:
        # Checked now, since the last corpus of a chain may not be read for hours.
        pending_paths = {download.destination for download in self.downloads}
        for path in self.files:
            if path not in pending_paths and not path.is_file():
                raise HarnessError(
                    f"There is no file {path}. A corpus is a file with a text on each line, "
                    f"or one of: {', '.join(NAMED_CORPORA)}."
                )

    def iter_lines(self) -> Iterator[str]:
        for path in self.files:
            try:
                yield from (
                    _iter_parquet_lines(path)
                    if path.suffix == ".parquet"
                    else _iter_text_lines(path)
                )
            except (OSError, EOFError, ValueError, zlib.error) as error:
                raise HarnessError(
                    f"Cannot read the corpus {path}: {error}. Give UTF-8 text, plain or as .gz, "
                    "or a .parquet file with a `text` column."
                ) from None
        yield from self.texts


def get_named_corpus(name: str, data_dir: Path) -> TextCorpus:
    """Return `corpora/NAME.txt` in `data_dir` if it exists, and else the public files."""
    if name not in NAMED_CORPORA:
        raise HarnessError(format_unknown_name("corpus", name, NAMED_CORPORA))
    directory = data_dir / "corpora"
    if (local_path := directory / f"{name}.txt").is_file():
        return TextCorpus(name, (local_path,))
    downloads = tuple(
        Download(
            directory.joinpath(*PurePosixPath(url).parts[-2:]), (url,), 0, f"sha256:{checksum}"
        )
        for url, checksum in NAMED_CORPORA[name].items()
    )
    return TextCorpus(
        name, tuple(download.destination for download in downloads), downloads=downloads
    )


def _iter_text_lines(path: Path) -> Iterator[str]:
    opener = gzip.open if path.suffix == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig") as file:
        yield from file


def _iter_parquet_lines(path: Path) -> Iterator[str]:
    from pyarrow.parquet import ParquetFile  # Slow to import.

    with ParquetFile(path) as file:
        if "text" not in file.schema_arrow.names:
            raise ValueError("it has no column named text")
        for batch in file.iter_batches(4096, columns=["text"]):
            for text in batch["text"].drop_null().to_pylist():
                yield _WIKITEXT_ESCAPE.sub(r"\1", str(text))

import gzip
import hashlib
import os
import zipfile
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.text import vector_files
from harness.text.vector_files import load_vectors, open_cached_vectors
from harness.text.vectors import Vectors
from harness.utils.errors import HarnessError

GLOVE = b"tea 1 -2.5\ncake 3e-1 4\n"
CHECKSUM = hashlib.sha1(GLOVE).hexdigest()


def write_and_load(directory, contents, name="vectors.txt"):
    (directory / name).write_bytes(contents)
    return load_vectors(directory / name, directory / "cache")


def write_zip(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, contents in members.items():
            archive.writestr(name, contents)
    return path


@pytest.fixture(params=[1, 1 << 20], ids=["a block a line", "one block"])
def any_block_size(request, monkeypatch):
    monkeypatch.setattr(vector_files, "BLOCK_BYTES", request.param)


@pytest.mark.usefixtures("any_block_size")
@pytest.mark.parametrize(
    "contents",
    [
        pytest.param(GLOVE, id="GloVe"),
        pytest.param(b"2 2\n" + GLOVE, id="word2vec"),
        pytest.param(b"2 2\n" + GLOVE.replace(b"\n", b" \n"), id="fastText"),
        pytest.param(b"\xef\xbb\xbf2 2\r\n" + GLOVE.replace(b"\n", b"\r\n"), id="BOM and CRLF"),
        pytest.param(b"\n" + GLOVE.replace(b"\n", b"\n\n"), id="blank lines"),
        pytest.param(GLOVE.rstrip(), id="no final newline"),
    ],
)
def test_every_text_format_gives_the_same_vectors(tmp_path, contents):
    vectors = write_and_load(tmp_path, contents)
    assert (len(vectors), vectors.checksum) == (2, hashlib.sha1(contents).hexdigest())
    assert np.array_equal(vectors.lookup(["tea", "cake"])[0], np.float32([[1, -2.5], [0.3, 4]]))


@pytest.mark.usefixtures("any_block_size")
@pytest.mark.parametrize(
    "word", ["\x85", "\xa0", '"', "#", "\\", "na", "null", "nan", "7", ". . .", "at a@b.example"]
)
def test_words_with_special_characters_keep_their_rows(tmp_path, word):
    vectors = write_and_load(tmp_path, f"{word} 5 6\n".encode() + GLOVE)
    assert vectors.lookup([word, "tea"])[0].tolist() == [[5, 6], [1, -2.5]]


@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(
    rows=st.dictionaries(
        st.text(st.characters(codec="utf-8", exclude_characters=" \r\n\ufeff"), min_size=1),
        st.tuples(*[st.floats(width=32, allow_nan=False, allow_infinity=False)] * 3),
        min_size=1,
    ),
    header=st.booleans(),
    ending=st.sampled_from(["\n", "\r\n", " \n", " \r\n", "\n\n"]),
    block_bytes=st.integers(1, 300),
)
def test_written_vectors_round_trip(tmp_path_factory, rows, header, ending, block_bytes):
    lines = [f"{len(rows)} 3"] if header else []
    lines += [" ".join([word, *map(str, values)]) for word, values in rows.items()]
    with patch.object(vector_files, "BLOCK_BYTES", block_bytes):
        vectors = write_and_load(
            tmp_path_factory.mktemp("rows"), (ending.join(lines) + ending).encode()
        )
    assert len(vectors) == len(rows)
    assert np.array_equal(vectors.lookup(list(rows))[0], list(rows.values()))


@settings(derandomize=True, deadline=None, database=None, max_examples=100)
@given(st.lists(st.sampled_from([*"-.07", "12", "e-", "e", "+"]), max_size=5).map("".join))
def test_a_number_is_read_as_python_reads_it_or_else_refused(tmp_path_factory, number):
    directory = tmp_path_factory.mktemp("number")
    contents = GLOVE + f"soup 1 {number}\n".encode()
    try:
        with np.errstate(over="raise"):
            expected = np.float32(np.asarray_chkfinite(float(number)))
    except (ValueError, FloatingPointError):
        with pytest.raises(HarnessError, match="line 3"):
            write_and_load(directory, contents)
    else:
        assert write_and_load(directory, contents).lookup(["soup"])[0].tolist() == [[1, expected]]


@pytest.mark.usefixtures("any_block_size")
@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (GLOVE + b"soup 1", "line 3: expected a word and 2 .* ends in 1.*Download"),
        (GLOVE + b"soup 1 2 3\n" + GLOVE, "line 3: .* ends in 3"),
        (GLOVE + b"soup 1 \n", "line 3: .* ends in 1"),
        (GLOVE + b"soup 1 two\n", "line 3: .* ends in 0"),
        (GLOVE + b"soup nan 1\n", "line 3: a number is NaN"),
        (GLOVE + b"\nsoup 1e99 1\n", "line 4: .* too large"),
        (b"caf\xe9 1 2\n", "no vectors of UTF-8 words"),
        (GLOVE + b"soup 0.1 0.2 0.3\n", "line 3: .* ends in 3"),
        (b"\xba\x16\x4f\x2f\x0c\0\0\0", "fastText model"),
        (b"1 2\ntea " + np.float32([1, np.nan]).tobytes(), "NaN"),
        (b"2 2\ntea " + np.float32([1, -2.5]).tobytes(), "declares 2 words, but 1 follow"),
        (b"3 2\n" + GLOVE, "line 1: the header declares 3 words, but 2 follow"),
        (b"2 3\n" + GLOVE, "line 2: expected a word and 3"),
        (b"1 2\ntea " + np.float32([1, -2.5]).tobytes()[:-1], "incomplete binary vector"),
        (b"id,text\n1,tea\n", "line 1: .* not vectors"),
        (b"", "contains no vectors"),
        (b"0 2\n", "contains no vectors"),
    ],
)
def test_invalid_file_is_refused_with_its_line_and_not_cached(tmp_path, contents, message):
    with pytest.raises(HarnessError, match=rf"vectors\.txt.*{message}"):
        write_and_load(tmp_path, contents)
    assert not (tmp_path / "cache").exists()


@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(
    rows=st.dictionaries(
        st.text(st.characters(codec="utf-8", exclude_characters=" \r\n"), min_size=1),
        st.tuples(*[st.floats(-8, 8, width=32)] * 5),
        min_size=1,
    ),
    ending=st.sampled_from([b"", b"\n"]),
    block_bytes=st.integers(1, 300),
)
def test_binary_word2vec_round_trips(tmp_path_factory, rows, ending, block_bytes):
    contents = b"%d 5\n" % len(rows) + b"".join(
        word.encode() + b" " + np.array(values, "<f4").tobytes() + ending
        for word, values in rows.items()
    )
    with patch.object(vector_files, "BLOCK_BYTES", block_bytes):
        vectors = write_and_load(tmp_path_factory.mktemp("rows"), gzip.compress(contents), "v.gz")
    assert (len(vectors), vectors.checksum) == (len(rows), hashlib.sha1(contents).hexdigest())
    assert np.array_equal(vectors.lookup(list(rows))[0], list(rows.values()))


@pytest.mark.usefixtures("any_block_size")
@pytest.mark.parametrize("is_binary", [False, True])
def test_word_that_is_not_utf8_is_skipped_and_counted(tmp_path, capsys, is_binary):
    rows = {b"tea": [1, 2], b"caf\xc3": [3, 4], b"cold": [5, 6]}
    contents = b"3 2\n" + b"".join(
        b"%s %s\n" % (word, np.float32(row).tobytes() if is_binary else b"%d %d" % tuple(row))
        for word, row in rows.items()
    )
    vectors = write_and_load(tmp_path, contents)
    assert (len(vectors), vectors.lookup(["tea", "cold"])[0].tolist()) == (2, [[1, 2], [5, 6]])
    assert "skipped 1 of 3 words" in capsys.readouterr().err


def test_word_may_end_in_an_integer(tmp_path):
    vectors = write_and_load(tmp_path, b"3 2\ntea 0.1 0.2\ntable 4 0.5 0.25\ncold 0.5 0.6\n")
    assert (len(vectors), vectors.lookup(["table 4"])[0].tolist()) == (3, [[0.5, 0.25]])


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(HarnessError, match=r"absent\.txt.*Check the path"):
        load_vectors(tmp_path / "absent.txt", tmp_path)


def test_the_checksum_is_that_of_the_uncompressed_text(tmp_path):
    archive = write_zip(
        tmp_path / "a.zip", {"a/": b"", "a/v.txt": GLOVE, "__MACOSX/a/._v.txt": b"?"}
    )
    assert load_vectors(archive, tmp_path).checksum == CHECKSUM
    assert write_and_load(tmp_path, gzip.compress(GLOVE), "v.txt.gz").checksum == CHECKSUM


def test_a_member_is_chosen_by_base_name_and_never_extracted(tmp_path):
    archive = write_zip(tmp_path / "a.zip", {"../two.txt": GLOVE, "three.txt": b"tea 1 2 3\n"})
    assert load_vectors(archive, tmp_path / "cache", "two.txt").width == 2
    assert load_vectors(archive, tmp_path / "cache", "three.txt").width == 3
    assert not list(tmp_path.rglob("*.txt"))


@pytest.mark.parametrize("member", [None, "c.txt"])
def test_a_zip_without_one_clear_member_has_its_files_listed(tmp_path, member):
    archive = write_zip(tmp_path / "a.zip", {"a.txt": GLOVE, "b.txt": GLOVE})
    with pytest.raises(HarnessError, match=r"a\.zip.*contains: a\.txt, b\.txt"):
        load_vectors(archive, tmp_path, member)


@pytest.mark.parametrize("name", ["v.gz", "v.zip"])
@pytest.mark.parametrize("damage", [lambda b: b[:-10], lambda b: b[:36] + b"????" + b[40:]])
def test_a_corrupt_archive_is_refused(tmp_path, name, damage):
    archive = write_zip(tmp_path / "whole.zip", {"v.txt": GLOVE}).read_bytes()
    with pytest.raises(HarnessError, match=f"Cannot read .*{name}.*Download"):
        write_and_load(tmp_path, damage(archive if name == "v.zip" else gzip.compress(GLOVE)), name)


def test_a_source_is_read_again_only_once_it_has_changed(tmp_path):
    source = tmp_path / "vectors.txt"
    write_and_load(tmp_path, GLOVE)
    modified = source.stat().st_mtime_ns
    source.write_bytes(GLOVE.replace(b"tea", b"pie"))
    os.utime(source, ns=(modified, modified))
    assert load_vectors(source, tmp_path / "cache").checksum == CHECKSUM
    os.utime(source, ns=(modified, modified + 10**10))
    assert load_vectors(source, tmp_path / "cache").checksum != CHECKSUM


def test_cached_vectors_outlive_their_source(tmp_path):
    assert open_cached_vectors(CHECKSUM, tmp_path / "cache") is None
    write_and_load(tmp_path, GLOVE)
    (tmp_path / "vectors.txt").unlink()
    assert open_cached_vectors(CHECKSUM, tmp_path / "cache").path.name == f"{CHECKSUM}.arrow"


def test_corrupt_cache_is_rebuilt(tmp_path):
    path = write_and_load(tmp_path, GLOVE).path
    path.write_bytes(b"damaged")
    assert len(load_vectors(tmp_path / "vectors.txt", tmp_path / "cache")) == 2


@pytest.mark.parametrize("content", [b"cake", np.float32(-2.5).tobytes(), CHECKSUM.encode()])
def test_a_cache_with_overwritten_content_is_rebuilt(tmp_path, content):
    path = write_and_load(tmp_path, GLOVE).path
    intact = path.read_bytes()
    path.write_bytes(intact.replace(content, b"0" * len(content)))
    assert open_cached_vectors(CHECKSUM, tmp_path / "cache") is None
    assert load_vectors(tmp_path / "vectors.txt", tmp_path / "cache").path.read_bytes() == intact


def test_a_damaged_checksum_file_is_rebuilt(tmp_path):
    write_and_load(tmp_path, GLOVE)
    [checksum_file] = (tmp_path / "cache").glob("*.checksum")
    checksum_file.write_bytes(b"\xff\x00")
    load_vectors(tmp_path / "vectors.txt", tmp_path / "cache")
    assert checksum_file.read_text() == CHECKSUM


def test_a_cache_of_format_1_is_usable_and_is_upgraded_from_its_source(tmp_path):
    current = write_and_load(tmp_path, b"iPhone 1 2\n")
    batch = pa.ipc.open_file(current.path.read_bytes()).get_batch(0)
    batch = batch.select(["word", "vector", "hash", "row"])
    Vectors(batch.replace_schema_metadata({"checksum": current.checksum})).write_file(current.path)
    cached = open_cached_vectors(current.checksum, tmp_path / "cache")
    assert not cached.is_current_format
    assert cached.lookup(["iphone"])[0].tolist() == [[1, 2]]
    assert load_vectors(tmp_path / "vectors.txt", tmp_path / "cache").is_current_format


def test_without_a_writable_cache_vectors_still_have_a_file_for_workers(tmp_path):
    (tmp_path / "cache").touch()
    assert Vectors.from_file(write_and_load(tmp_path, GLOVE).path).lookup(["tea"])[0].tolist() == [
        [1, -2.5]
    ]


def test_a_line_over_the_limit_is_refused(tmp_path):
    with pytest.raises(HarnessError, match="line longer than the limit"):
        write_and_load(tmp_path, gzip.compress(b"a" * (4 << 20)), "v.gz")


def test_an_archive_over_the_compression_ratio_is_refused(tmp_path):
    contents = (b"tea" + b" 0" * 500 + b"\n") * 10_000
    (tmp_path / "v.gz").write_bytes(gzip.compress(contents))
    for path in (tmp_path / "v.gz", write_zip(tmp_path / "v.zip", {"v.txt": contents})):
        with pytest.raises(HarnessError, match="limit of 50 times"):
            load_vectors(path, tmp_path / "cache")


def test_concurrent_loads_succeed(tmp_path):
    (tmp_path / "vectors.txt").write_bytes(GLOVE)
    with ThreadPoolExecutor(4) as executor:
        loaded = executor.map(
            load_vectors, [tmp_path / "vectors.txt"] * 4, [tmp_path / "cache"] * 4
        )
    assert [vectors.lookup(["tea"])[0].tolist() for vectors in loaded] == [[[1, -2.5]]] * 4

import gzip
import subprocess
import sys
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest

from harness import HarnessError
from harness.models.awd_lstm import pretraining
from harness.models.awd_lstm.corpora import TextCorpus, get_named_corpus
from harness.models.awd_lstm.language_model import LanguageModel, NegativeSampler
from harness.models.awd_lstm.serialization import (
    PretrainedLanguageModel,
    count_seen_texts,
    read_language_model_metadata,
)
from harness.models.awd_lstm.streams import TokenStream, read_lines
from harness.models.awd_lstm.toy import TOY
from harness.models.awd_lstm.vocabulary import (
    LINE_START_ID,
    SPECIAL_TOKENS,
    hash_texts,
    hash_tokens,
)

SIZE = TOY.model_copy(update={"tokens": 1500, "layers": (12, 16)})
WORDS = ["red", "green", "blue", "grey", "pink"]
GENERAL = TextCorpus(
    "general", texts=[f"the {a} and {b} or {c}" for a, b, c in product(*[WORDS] * 3)]
)
IN_DOMAIN = TextCorpus("close", texts=[f"lol {a} omg {b}" for a, b in product(WORDS, WORDS)])


def pretrain(stage_directory, corpora=(GENERAL,), excluded_texts=(), size=SIZE, **options):
    return pretraining.pretrain(corpora, excluded_texts, size, stage_directory, **options)


def test_pretraining_learns_word_order(tmp_path):
    (result,) = pretrain(tmp_path, size=TOY.model_copy(update={"passes": 10}))
    assert 1.9 < result.stage.perplexity < 5  # 2 is the best possible; word counts alone give 9


def test_a_chain_reuses_the_stages_that_it_shares(tmp_path):
    (first,) = pretrain(tmp_path)
    again, second = pretrain(tmp_path, [GENERAL, IN_DOMAIN], excluded_texts=["in neither corpus"])
    assert (again.reused, again.path, second.reused) == (True, first.path, False)
    before, after = (
        read_language_model_metadata(first.path),
        read_language_model_metadata(second.path),
    )
    assert after.vocabulary == (*before.vocabulary, "lol", "omg")
    assert after.stages == (first.stage, second.stage)


def test_excluded_texts_are_removed_and_counted(tmp_path):
    texts = [text.replace("the", "The ") for text in GENERAL.texts[:20]]
    (leaky,), (clean,) = pretrain(tmp_path), pretrain(tmp_path, excluded_texts=texts)
    assert (clean.reused, clean.stage.left_out, count_seen_texts(clean.path, texts)) == (
        False,
        20,
        0,
    )
    assert count_seen_texts(leaky.path, texts) > 10


def test_excluding_a_bare_url_does_not_prevent_reuse(tmp_path):
    corpus = replace(GENERAL, texts=[*GENERAL.texts, "@someone http://a.example"])
    pretrain(tmp_path, [corpus])
    (result,) = pretrain(tmp_path, [corpus], excluded_texts=["@USER URL"])
    assert (result.reused, result.stage.left_out) == (True, 1)


def test_a_model_stores_the_line_hashes_of_every_stage(tmp_path):
    first, second = pretrain(tmp_path, [GENERAL, IN_DOMAIN])
    assert count_seen_texts(second.path, GENERAL.texts) == first.stage.lines < len(GENERAL.texts)


def test_an_interrupted_stage_resumes_exactly(tmp_path, monkeypatch):
    def raise_interrupt(progress):
        if progress.tokens > 1000:
            raise KeyboardInterrupt

    (uninterrupted,) = pretrain(tmp_path / "whole")
    monkeypatch.setattr(pretraining, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        pretrain(tmp_path, on_progress=raise_interrupt)
    steps = []
    (resumed,) = pretrain(tmp_path, on_progress=steps.append)
    assert steps[0].tokens > 1000
    np.testing.assert_equal(
        *(PretrainedLanguageModel.load(result.path).weights for result in (uninterrupted, resumed))
    )
    assert not list(tmp_path.rglob("*.checkpoint"))


def test_new_words_start_at_the_mean_embedding(tmp_path):
    earlier = PretrainedLanguageModel.load(pretrain(tmp_path)[0].path).weights
    model = LanguageModel(SIZE, np.ones(len(earlier["table"]) + 1))
    model.load_previous_stage(earlier)
    expected = np.vstack([earlier["table"], earlier["table"].mean(0)])
    np.testing.assert_allclose(model.table, expected, atol=1e-6)


def test_a_pass_reads_every_training_line_and_no_held_out_line(tmp_path):
    size = SIZE.model_copy(update={"batch_size": 1, "passes": 1})
    stream = TokenStream(
        read_lines(GENERAL, hash_texts([]), tmp_path), SPECIAL_TOKENS, size, seed=0
    )

    def decode_lines(token_ids):
        text = " ".join(stream.vocabulary[token_id] for token_id in token_ids)
        return {line.strip() for line in text.split(SPECIAL_TOKENS[LINE_START_ID])[1:-1]}

    read = decode_lines(
        [*np.concatenate([window[:-1, 0] for window in stream.iter_windows()]), LINE_START_ID]
    )
    assert set(GENERAL.texts) - read == decode_lines(stream.held_out) != set()


def test_negative_sampling_is_unbiased():
    sampler = NegativeSampler(10_000 // np.arange(1, 201), 50, "cpu")
    draws = [sampler.sample_tokens() for _ in range(400)]
    assert np.mean([len(words) for words, _ in draws]) == pytest.approx(50, rel=0.05)
    assert np.mean([(-logs).exp().sum() for _, logs in draws]) == pytest.approx(200, rel=0.05)


def test_text_gzip_and_parquet_give_the_same_lines(tmp_path):
    (tmp_path / "a.txt").write_text("well-known\ntwo\n")
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"well-known\ntwo\n"))
    pd.DataFrame({"text": ["well @-@ known", None, "two"]}).to_parquet(tmp_path / "a.parquet")
    corpus = TextCorpus("all", tuple(tmp_path.iterdir()))
    assert [line.strip() for line in corpus.iter_lines()] == ["well-known", "two"] * 3


@pytest.mark.parametrize("name", ["a.txt", "a.gz", "a.parquet"])
def test_an_unreadable_corpus_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(b"\xff\xfe\xfa")
    with pytest.raises(HarnessError, match=f"Cannot read the corpus .*{name}"):
        list(TextCorpus("bad", (tmp_path / name,)).iter_lines())


def test_a_missing_or_empty_corpus_is_refused(tmp_path):
    with pytest.raises(HarnessError, match="There is no file"):
        TextCorpus("lost", (tmp_path / "lost.txt",))
    with pytest.raises(HarnessError, match="fewer than two different lines"):
        pretrain(tmp_path, excluded_texts=GENERAL.texts)


def test_a_named_corpus_prefers_the_file_in_the_data_directory(tmp_path):
    assert len(get_named_corpus("tweets", tmp_path).downloads) == 2
    local_path = tmp_path / "corpora" / "tweets.txt"
    local_path.parent.mkdir()
    local_path.touch()
    assert get_named_corpus("tweets", tmp_path) == TextCorpus("tweets", (local_path,))


@pytest.mark.parametrize(("key", "message"), [("format", "Upgrade"), ("normaliser", "again")])
def test_a_model_from_another_version_is_refused(tmp_path, key, message):
    model, path = PretrainedLanguageModel.create_untrained(SIZE, 0), tmp_path / "model.safetensors"
    replace(model, metadata=model.metadata.model_copy(update={key: 99})).save(path)
    with pytest.raises(HarnessError, match=message):
        read_language_model_metadata(path)


@pytest.mark.parametrize(("version", "tokens"), [(1, ["its"]), (2, ["it", "'s"])])
def test_leakage_is_checked_with_the_models_tokenizer_version(tmp_path, version, tokens):
    model, path = PretrainedLanguageModel.create_untrained(SIZE, 0), tmp_path / "model.safetensors"
    metadata = model.metadata.model_copy(update={"normaliser": version})
    replace(model, metadata=metadata, hashes=np.array([hash_tokens(tokens)], np.uint64)).save(path)
    assert count_seen_texts(path, ["it\x92s", "tea"]) == 1


def test_a_file_that_is_no_model_is_refused(tmp_path):
    (tmp_path / "notes").write_text("not a model")
    with pytest.raises(HarnessError, match="harness pretrain"):
        read_language_model_metadata(tmp_path / "notes")


def test_reading_a_model_needs_no_torch():
    code = "import sys, harness.models.awd_lstm.serialization; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)

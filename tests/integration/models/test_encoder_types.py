"""Tiny random encoders of the types that are used on shared tasks, with their own tokenizers."""

import base64
import io
import json
import shutil

import numpy as np
import pytest
import sentencepiece
import torch
import transformers

from harness import Data, FrozenEncoder, HarnessError, Workspace
from harness.architectures.transformer import Transformer
from harness.core.contract import Examples
from harness.core.resources import ResourceReference
from harness.core.space import get_defaults
from harness.models.transformer.encoder import load_encoder
from harness.models.transformer.pretrained import read_pretrained
from harness.models.transformer.serialization import read_encoder
from harness.models.transformer.sources import find_encoder, get_encoder_path
from harness.models.transformer.toy import build_toy_model
from harness.storage.array_cache import get_cache_directory, use_array_cache
from harness.text.pairs import join_pair
from harness.training import runtime

TEXTS = ["tea and cake", "rain", "the cake was lovely today", "awful rain and cold soup"] * 2
EXAMPLES = Examples(TEXTS, np.array([0, 1] * 4))
SIZES = {"hidden_size": 32, "num_attention_heads": 2, "num_hidden_layers": 4, "vocab_size": 64}
DEBERTA_V3 = {
    "relative_attention": True,
    "position_buckets": 16,
    "pos_att_type": ["p2c", "c2p"],
    "position_biased_input": False,
    "norm_rel_ebd": "layer_norm",
    "share_att_key": True,
    "type_vocab_size": 0,
}
BERTWEET_MERGES = [
    f"{word[:index]} {word[index]}{'</w>' if index == len(word) - 1 else ''}"
    for word in ("tea", "HTTPURL", "@USER")
    for index in range(1, len(word))
]


def write_word_pieces(directory):
    build_toy_model(TEXTS)[1].save_pretrained(directory)


def write_sentence_pieces(directory, file_name, tokenizer_class, **special_ids):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXTS),
        model_writer=model,
        vocab_size=40,
        hard_vocab_limit=False,
        minloglevel=2,
        **special_ids,
    )
    (directory / file_name).write_bytes(model.getvalue())
    (directory / "tokenizer_config.json").write_text(
        json.dumps({"tokenizer_class": tokenizer_class})
    )


def write_deberta_tokenizer(directory):
    pieces = {
        "pad_piece": "[PAD]",
        "bos_piece": "[CLS]",
        "eos_piece": "[SEP]",
        "unk_piece": "[UNK]",
    }
    write_sentence_pieces(
        directory, "spm.model", "DebertaV2Tokenizer", pad_id=0, unk_id=3, **pieces
    )


def write_xlm_tokenizer(directory):
    write_sentence_pieces(directory, "sentencepiece.bpe.model", "XLMRobertaTokenizer")


def write_bertweet_tokenizer(directory):
    letters = sorted(set("".join(TEXTS)) - {" "})
    words = [*letters, *(f"{letter}@@" for letter in letters), "tea", "te@@", "!"]
    words += ["HTTPURL", "@USER"]
    (directory / "vocab.txt").write_text("".join(f"{word} 1\n" for word in words))
    (directory / "bpe.codes").write_text("".join(f"{merge} 1\n" for merge in BERTWEET_MERGES))
    (directory / "tokenizer_config.json").write_text('{"tokenizer_class": "BertweetTokenizer"}')


ENCODERS = {
    "deberta-v3": ("deberta-v2", DEBERTA_V3, write_deberta_tokenizer),
    "bertweet": ("roberta", {"type_vocab_size": 1}, write_bertweet_tokenizer),
    "xlm-r": ("xlm-roberta", {"type_vocab_size": 1}, write_xlm_tokenizer),
    "modernbert": ("modernbert", {"pad_token_id": 0, "local_attention": 4}, write_word_pieces),
    "bert": ("bert", {}, write_word_pieces),
    "distilbert": ("distilbert", {}, write_word_pieces),
    "mpnet": ("mpnet", {}, write_word_pieces),
}


def save_random_encoder(directory, model_type, settings, write_tokenizer):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(model_type, **SIZES | settings)
    network = transformers.AutoModel.from_config(config).eval()
    network.save_pretrained(directory)
    write_tokenizer(directory)
    return network


def pack_random_encoder(tmp_path, model_type, settings, write_tokenizer):
    """Return the packed file, and the original network and tokenizer."""
    directory, workspace = tmp_path / "source", Workspace(tmp_path / "work")
    network = save_random_encoder(directory, model_type, settings, write_tokenizer)
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
    path = get_encoder_path(find_encoder(str(directory), workspace), workspace)
    shutil.rmtree(directory)
    return path, network, tokenizer


def fit_model(path, examples=EXAMPLES, **settings):
    data = Data(("a", "b"), "macro_f1", examples, examples, language_model=path)
    config = get_defaults(Transformer.space) | {"epochs": 1, "layers": 2} | settings
    return Transformer.fit(config, data, 0, lambda *_: None)


@pytest.fixture(scope="module", params=ENCODERS)
def packed(request, tmp_path_factory):
    return pack_random_encoder(tmp_path_factory.mktemp("encoder"), *ENCODERS[request.param])


def test_tokens_equal_those_of_the_original_tokenizer(packed):
    path, _, tokenizer = packed
    encoder = load_encoder(path)
    texts = encoder.tokenize_texts(TEXTS, 128, is_pair=False)
    assert [text[:, 0].tolist() for text in texts] == tokenizer(TEXTS)["input_ids"]
    assert not any(tokenizer.unk_token_id in text[:, 0] for text in texts)
    [pair] = encoder.tokenize_texts([join_pair(*TEXTS[2:4])], 9, is_pair=True)
    assert pair[:, 0].tolist() == tokenizer(*TEXTS[2:4], truncation=True, max_length=9)["input_ids"]


def test_the_split_network_computes_what_the_original_does(packed):
    path, network, tokenizer = packed
    model = fit_model(path, lr=0.0)
    with torch.no_grad():
        token_ids = map(torch.tensor, tokenizer(TEXTS)["input_ids"])
        means = torch.cat([network(row[None]).last_hidden_state.mean(dim=1) for row in token_ids])
        expected = model.layout.to_probabilities(model.network.head(means))
    np.testing.assert_allclose(model.probabilities(TEXTS), expected, atol=5e-4)
    features = FrozenEncoder(path, skipped_layers=0).encode(TEXTS)
    np.testing.assert_allclose(features, means, atol=2e-3)


def test_the_cache_changes_neither_training_nor_prediction(packed, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    expected = fit_model(packed[0]).probabilities(TEXTS)
    assert not get_cache_directory().exists()
    with use_array_cache():
        FrozenEncoder(packed[0], skipped_layers=2).encode(TEXTS[:1])
        [first_file] = get_cache_directory().glob("*/*.arrow")
        for _ in range(2):
            np.testing.assert_array_equal(fit_model(packed[0]).probabilities(TEXTS), expected)
    assert list(first_file.parent.glob("*.arrow")) == [first_file]


def test_a_state_holds_only_the_top_layers_and_leaves_the_encoder_unchanged(packed):
    path, network, _ = packed
    model = fit_model(path, lr=0.01)
    state = model.state()
    layers = next(item for item in network.modules() if isinstance(item, torch.nn.ModuleList))
    expected_size = sum(item.numel() for item in layers[2:].parameters()) + 32 + 1
    assert sum(array.size for array in state.arrays.values()) == expected_size
    restored = Transformer.restore(state, None)
    np.testing.assert_array_equal(restored.probabilities(TEXTS), model.probabilities(TEXTS))
    torch.testing.assert_close(load_encoder(path).network.state_dict(), network.state_dict())


def test_bertweet_normalizes_tweets_as_in_its_pretraining(tmp_path):
    path, _, tokenizer = pack_random_encoder(tmp_path, *ENCODERS["bertweet"])
    [tokens] = load_encoder(path).tokenize_texts(["tea!"], 128, is_pair=False)
    assert tokenizer.convert_ids_to_tokens(tokens[1:-1, 0].tolist()) == ["tea", "!"]


@pytest.mark.parametrize("link", ["https://t.co/x", "www.example.org", "URL", "[URL]"])
def test_bertweet_gets_the_placeholders_of_its_pretraining(tmp_path, link):
    path, _, tokenizer = pack_random_encoder(tmp_path, *ENCODERS["bertweet"])
    [tokens] = load_encoder(path).tokenize_texts([f"@ann tea {link}"], 128, is_pair=False)
    actual = tokenizer.convert_ids_to_tokens(tokens[1:-1, 0].tolist())
    assert actual == ["@USER", "tea", "HTTPURL"]


def test_a_bertweet_of_format_2_keeps_the_placeholder_that_its_models_were_trained_on(tmp_path):
    directory, workspace = tmp_path / "source", Workspace(tmp_path / "work")
    save_random_encoder(directory, *ENCODERS["bertweet"])
    key = read_pretrained(str(directory), None).format_2_key
    assert find_encoder(str(directory), workspace, {"source": key}).key != key
    reference = ResourceReference(name="source", key=key, source=str(directory))
    assert load_encoder(get_encoder_path(reference, workspace)).url_placeholder == "URL"
    assert find_encoder(str(directory), workspace, {"source": key}).key != key


def test_a_packed_encoder_holds_no_path(packed):
    settings = read_encoder(packed[0]).settings
    files = map(base64.b64decode, settings.get("tokenizer_files", {}).values())
    source_directory = packed[0].parents[3] / "source"
    assert bytes(source_directory) not in b"".join([json.dumps(settings).encode(), *files])


@pytest.mark.parametrize("layer_count", [2, 4])
@pytest.mark.parametrize(
    ("model_type", "uses_bfloat16"), [("deberta", False), ("big_bird", False), ("bert", True)]
)
def test_an_encoder_that_fails_in_bfloat16_trains_in_float32(
    tmp_path, monkeypatch, model_type, uses_bfloat16, layer_count
):
    # BigBird fails in its sparse attention, which it uses for texts of more than seven blocks.
    settings = {"intermediate_size": 32, "block_size": 1, "num_random_blocks": 1, "sep_token_id": 3}
    examples = Examples([" ".join([text] * 7) for text in TEXTS], EXAMPLES.targets)
    path, *_ = pack_random_encoder(tmp_path, model_type, settings, write_word_pieces)
    outputs = []
    for has_bfloat16 in (False, True):
        monkeypatch.setattr(runtime, "has_bfloat16", lambda value=has_bfloat16: value)
        model = fit_model(path, examples, epochs=2, layers=layer_count)
        outputs.append(model.probabilities(examples.texts))
    assert np.isfinite(outputs).all()
    assert np.array_equal(*outputs) != uses_bfloat16


@pytest.mark.parametrize(
    ("model_type", "settings"),
    [("albert", {"intermediate_size": 32}), ("deberta-v2", {"conv_kernel_size": 3})],
)
def test_an_encoder_that_cannot_be_split_is_refused_and_trains_whole(
    tmp_path, model_type, settings
):
    path, *_ = pack_random_encoder(tmp_path, model_type, settings, write_word_pieces)
    with pytest.raises(HarnessError, match="layers=4"):
        fit_model(path)
    assert np.isfinite(fit_model(path, layers=4).probabilities(TEXTS)).all()

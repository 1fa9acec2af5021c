import pytest
import torch

from harness import HarnessError, Workspace
from harness.models.transformer.encoder import Encoder
from harness.models.transformer.serialization import read_encoder
from harness.models.transformer.sources import find_encoder, get_encoder_path
from harness.models.transformer.tokenization import preprocess_text
from harness.models.transformer.toy import build_toy_model


@pytest.fixture
def saved_encoder(tmp_path):
    network, tokenizer = build_toy_model(["tea and cake"])
    for part in (network, tokenizer):
        part.save_pretrained(tmp_path / "tiny")
    return network, tmp_path / "tiny", Workspace(tmp_path / "work")


def test_an_encoder_key_depends_on_its_weights_and_not_its_path(saved_encoder):
    network, directory, workspace = saved_encoder
    first = find_encoder(str(directory), workspace)
    assert first.name == first.source == "tiny" and get_encoder_path(first, workspace).exists()
    directory = directory.rename(directory.with_name("moved"))
    assert find_encoder(str(directory), workspace).key == first.key
    network.embeddings.word_embeddings.weight.data[0, 0] += 1
    network.save_pretrained(directory)
    assert find_encoder(str(directory), workspace).key != first.key


@pytest.mark.parametrize("tail", [b"", b"\x01" * 8], ids=["truncated", "overwritten"])
def test_a_damaged_packed_copy_is_rebuilt(saved_encoder, tail):
    _, directory, workspace = saved_encoder
    encoder = find_encoder(str(directory), workspace)
    path = get_encoder_path(encoder, workspace)
    intact = path.read_bytes()
    path.write_bytes(intact[:-8] + tail)
    with pytest.raises(HarnessError, match="packed encoder"):
        read_encoder(path)
    assert find_encoder(str(directory), workspace) == encoder
    assert path.read_bytes()[-8:] == intact[-8:]


def test_pickled_weights_are_refused(saved_encoder):
    network, directory, workspace = saved_encoder
    (directory / "model.safetensors").unlink()
    torch.save(network.state_dict(), directory / "pytorch_model.bin")
    with pytest.raises(HarnessError, match="safetensors"):
        find_encoder(str(directory), workspace)


def test_a_directory_with_no_tokenizer_is_refused(saved_encoder):
    _, directory, workspace = saved_encoder
    for path in directory.glob("tokenizer*"):
        path.unlink()
    with pytest.raises(HarnessError, match="tokenizer"):
        find_encoder(str(directory), workspace)


def test_missing_weights_are_rejected(saved_encoder):
    network, directory, workspace = saved_encoder
    network.config.num_hidden_layers = 2
    network.config.save_pretrained(directory)
    with pytest.raises(HarnessError, match="lacks weights"):
        find_encoder(str(directory), workspace)


def test_missing_weights_of_a_stored_encoder_are_rejected(saved_encoder):
    _, directory, workspace = saved_encoder
    state = read_encoder(get_encoder_path(find_encoder(str(directory), workspace), workspace))
    del state.arrays["encoder.layer.0.output.dense.weight"]
    with pytest.raises(HarnessError, match=r"lacks weights.*output\.dense\.weight"):
        Encoder(state)


def test_preprocessing_replaces_mentions_and_urls_and_keeps_case_and_emoji():
    text = "@a @USER  Sooo &amp; me@x.org 😂\ud83d https://t.co/x"
    assert preprocess_text(text) == "@user Sooo & me@x.org 😂 URL"
    assert preprocess_text("[USER] [USER] and MENTION1 MENTION22 too") == "@user and @user too"

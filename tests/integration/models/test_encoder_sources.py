import json
import shutil
from hashlib import sha256

import pytest
import torch

from harness import HarnessError, Workspace
from harness.core.resources import ResourceReference
from harness.models.transformer.encoder import Encoder, load_encoder
from harness.models.transformer.pretrained import read_pretrained
from harness.models.transformer.serialization import read_encoder, write_encoder
from harness.models.transformer.sources import find_encoder, get_encoder_path
from harness.models.transformer.tokenization import preprocess_text
from harness.models.transformer.toy import build_toy_model
from harness.utils.files import hash_json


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


def disable_lower_casing(directory):
    path = directory / "tokenizer_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"do_lower_case": False}))


def is_lower_casing(reference, workspace):
    encoder = load_encoder(get_encoder_path(reference, workspace))
    upper, lower = encoder.tokenize_texts(["TEA", "tea"], 16, is_pair=False)
    return upper.tolist() == lower.tolist()


def delete_packed_copies(workspace):
    shutil.rmtree(workspace.private_directory / "encoders")


@pytest.fixture
def format_2_reference(saved_encoder):
    """Pack the encoder under the key of format 2, which leaves out the tokenizer's settings."""
    _, directory, workspace = saved_encoder
    state = read_pretrained(str(directory), None).state
    weight_hashes = [sha256(v.data).hexdigest() for k, v in state.arrays.items() if "pool" not in k]
    vocabulary = json.loads(state.settings["tokeniser"])["model"]["vocab"]
    key = hash_json((directory / "config.json").read_text(), sorted(weight_hashes), vocabulary)
    (workspace.private_directory / "encoders").mkdir(parents=True)
    write_encoder(workspace.private_directory / "encoders" / f"{key}.safetensors", state)
    return ResourceReference(name="tiny", key=key, source="tiny")


def test_other_tokenizer_settings_make_another_encoder(saved_encoder):
    _, directory, workspace = saved_encoder
    first = find_encoder(str(directory), workspace)
    disable_lower_casing(directory)
    second = find_encoder(str(directory), workspace, {"tiny": first.key})
    assert is_lower_casing(first, workspace)
    assert not is_lower_casing(second, workspace)
    delete_packed_copies(workspace)
    with pytest.raises(HarnessError, match="has changed"):
        get_encoder_path(first, workspace)


def test_a_key_of_format_2_is_kept_until_the_tokenizer_changes(saved_encoder, format_2_reference):
    _, directory, workspace = saved_encoder
    assert find_encoder(str(directory), workspace).key == format_2_reference.key
    disable_lower_casing(directory)
    changed = find_encoder(str(directory), workspace, {"tiny": format_2_reference.key})
    assert not is_lower_casing(changed, workspace)
    assert is_lower_casing(format_2_reference, workspace)


def test_a_key_of_format_2_outlives_its_packed_copy(saved_encoder, format_2_reference, monkeypatch):
    _, directory, workspace = saved_encoder
    delete_packed_copies(workspace)
    monkeypatch.chdir(directory.parent)
    assert is_lower_casing(format_2_reference, workspace)
    delete_packed_copies(workspace)
    reference = find_encoder(str(directory), workspace, {"tiny": format_2_reference.key})
    assert reference.key == format_2_reference.key


@pytest.mark.parametrize("source", ["{parent}/tiny", "tiny", "~/tiny"])
def test_a_deleted_copy_is_rebuilt_in_any_working_directory(saved_encoder, monkeypatch, source):
    _, directory, workspace = saved_encoder
    monkeypatch.setenv("HOME", str(directory.parent))
    monkeypatch.chdir(directory.parent)
    reference = find_encoder(source.format(parent=directory.parent), workspace)
    assert reference.source == "tiny"
    delete_packed_copies(workspace)
    monkeypatch.chdir(workspace.root)
    assert is_lower_casing(reference, workspace)


def test_a_missing_directory_is_not_looked_up_on_the_hub(saved_encoder):
    _, directory, workspace = saved_encoder
    reference = find_encoder(str(directory), workspace)
    delete_packed_copies(workspace)
    shutil.rmtree(directory)
    with pytest.raises(HarnessError, match="Cannot find the directory of the encoder tiny"):
        get_encoder_path(reference, workspace)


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

import pytest

import harness
from harness import Architecture, HarnessError, Network


def rewrite_plugin(workspace_root, old, new):
    path = workspace_root / "architectures" / "counting.py"
    source = path.read_text()
    assert old in source
    path.write_text(source.replace(old, new, 1))


def test_only_a_code_edit_prevents_loading_a_saved_model(swept):
    def predict_probabilities():
        return harness.load("toy", "counting", workspace=swept).probabilities(["lovely"]).tolist()

    expected = predict_probabilities()
    rewrite_plugin(swept, '"""', '"""Reworded. ')
    rewrite_plugin(swept, "Range(0.1, 10)", "Range(0.1, 100)")
    assert predict_probabilities() == expected
    rewrite_plugin(swept, "np.exp(", "2 * np.exp(")
    with pytest.raises(HarnessError, match="edited"):
        predict_probabilities()


def test_a_study_key_depends_on_the_space_and_the_familys_version(workspace_root, monkeypatch):
    def get_study_key():
        return harness.train("toy", "counting", workspace=workspace_root)["study"]

    initial_key = get_study_key()
    rewrite_plugin(workspace_root, '"""', '"""Reworded. ')
    monkeypatch.setattr(Network, "training_version", 99)
    assert get_study_key() == initial_key

    rewrite_plugin(workspace_root, "Parameter(0.5,", "Parameter(0.25,")
    edited_key = get_study_key()
    assert edited_key != initial_key

    monkeypatch.setattr(Architecture, "training_version", 99)
    assert get_study_key() != edited_key

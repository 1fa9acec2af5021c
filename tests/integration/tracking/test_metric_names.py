import json
from itertools import product
from pathlib import Path

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

import harness
from harness.tracking.metric_names import build_label_tags, encode_label

LABELS = ["-2", "-1", "0", "+1", "1", "a+b", "a&b", "a_2B_b", ".", "..", "a/../b", "/a", "a//b"]
LABELS += ["a:b", "escaped/_2B_1", "x" * 300, "x" * 301, "+" * 100, "+" * 101, "हिंदी", "a\n"]
BITS_TO_WORDS = str.maketrans({"0": " tea", "1": " cake"})


@given(st.lists(st.text(min_size=1), unique=True))
@example(LABELS)
def test_labels_get_distinct_valid_names_that_map_back(labels):
    from mlflow.utils.validation import _validate_metric, _validate_tag

    tags = build_label_tags(labels)
    names = [encode_label(label) for label in labels]
    assert [tags.get(f"label/{name}", name) for name in names] == labels
    for name in names:
        _validate_metric(f"test_precision/{name}", 0.5, 0, 0)
        _validate_tag(f"label/{name}", "value")


def test_signed_labels_keep_their_own_scores(workspace_root, sweep, write_table, mlflow_runs):
    labels = ["-2", "-1", "0", "+1", "+2"]
    generator = np.random.default_rng(0)
    rows = [
        (
            f"{'abcde'[index % 5 if generator.random() < 0.6 else 0]} {index:b}".translate(
                BITS_TO_WORDS
            ),
            labels[index % 5],
        )
        for index in range(200)
    ]
    train = write_table(workspace_root / "signed.csv", [("text", "label"), *rows])
    harness.add_task("signed", train=train, text="text", label="label", workspace=workspace_root)
    sweep("signed", trials=1, seeds=1)

    client, _, [trial] = mlflow_runs(workspace_root, "signed")
    path = client.download_artifacts(
        trial.info.run_id, "confusion_matrix.json", str(workspace_root)
    )
    content = json.loads(Path(path).read_text())
    matrix = np.array(content["gold_by_predicted"])
    f1_scores = 2 * matrix.diagonal() / (matrix.sum(0) + matrix.sum(1))
    expected = dict(zip(content["labels"], f1_scores, strict=True))
    names = {key[7:]: value for key, value in trial.data.metrics.items() if key[:7] == "val_f1/"}
    assert {trial.data.tags.get(f"label/{name}", name): names[name] for name in names} == expected
    assert names["-1"] == expected["-1"] and len(set(expected.values())) > 2


def test_thousand_classes_are_logged_in_full_for_the_finalist_only(
    workspace_root, sweep, write_table, mlflow_runs
):
    texts = map(" ".join, product(["tea", "cake", "soup", "door", "rain", "sun"], repeat=5))
    rows = [(text, f"class {index % 1000}") for index, text in enumerate(texts)]
    train = write_table(workspace_root / "many.csv", [("text", "label"), *rows])
    harness.add_task("many", train=train, text="text", label="label", workspace=workspace_root)
    sweep("many", arch="majority", trials=1, seeds=1)

    _, [parent], [trial] = mlflow_runs(workspace_root, "many")
    assert sum(name.startswith("val_f1/") for name in parent.data.metrics) == 1000
    assert "val_f1" in trial.data.metrics and len(trial.data.metrics) < 20
    [matrix_file] = workspace_root.glob("mlflow/artifacts/many/*/artifacts/confusion_matrix.json")
    assert matrix_file.stat().st_size < 200_000

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import harness
from harness import HarnessError
from harness.artifacts.inputs import extract_texts

TEXTS = ["lovely tea", "awful soup", "lovely cake"]


@pytest.mark.parametrize(
    "texts",
    [
        tuple(TEXTS),
        iter(TEXTS),
        np.array(TEXTS),
        np.array(TEXTS)[:, None],
        pd.Series(TEXTS),
        pd.DataFrame({"comment": TEXTS}),
        pd.DataFrame({"id": "x", "text": TEXTS}),
        pd.DataFrame({"text": "x", "tweet": TEXTS}),
        pa.table({"id": [1, 2, 3], "text": TEXTS}),
        {"id": [1, 2, 3], "text": TEXTS},
    ],
)
def test_each_row_gives_one_text(texts):
    assert extract_texts(texts, ["tweet"]) == TEXTS


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (pd.DataFrame({"a": TEXTS, "b": TEXTS}), "among: a, b.*'tweet' or 'text'"),
        (pd.DataFrame([["a", "b"]], columns=["text", "text"]), "single column"),
        ({"id1": "tea", "id2": "soup"}, "among: id1, id2"),
        ({"text": {"id1": "tea"}}, "type dict"),
        (set(TEXTS), "type set"),
        (np.array([TEXTS, TEXTS]), r"shape \(2, 3\)"),
        ([TEXTS], "index 0 has type list"),
        (["tea", None], "index 1 has type NoneType"),
        (b"tea", "type bytes"),
        (None, "type NoneType"),
    ],
)
def test_an_ambiguous_container_is_refused(texts, message):
    with pytest.raises(HarnessError, match=message):
        extract_texts(texts, ["tweet"])


def test_a_loaded_model_reads_the_tasks_text_column_and_keeps_the_index(
    workspace_root, sweep, reviews
):
    train = pd.DataFrame(reviews(100), columns=["id", "review", "label"])
    harness.add_task("reviews", train=train, text="review", label="label", workspace=workspace_root)
    sweep("reviews", trials=1, seeds=1)
    model = harness.load("reviews", workspace=workspace_root)
    frame = pd.DataFrame({"id": "x", "review": TEXTS}, index=[7, 3, 5])
    pd.testing.assert_frame_equal(model.predict(frame), model.predict(TEXTS).set_axis([7, 3, 5]))
    assert np.array_equal(model.probabilities(frame), model.probabilities(TEXTS))

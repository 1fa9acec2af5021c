"""Trains one peer of `benchmarks.auto`, in an environment that has fastText and AutoIntent.

    python auto_peers.py PEER SECONDS INPUT OUTPUT

INPUT is JSON with the `texts` of each split, the `labels` of all but `test` as class indices, an
`embedder` and a `thread_count`. The test predictions are written to OUTPUT.
"""

import json
import re
import sys
from pathlib import Path
from typing import Any

LABEL_PREFIX = "__label__"


def tokenize_text(text: str) -> str:
    """Lowercase and split off punctuation, as fastText's tutorial does."""
    return " ".join(re.findall(r"\w+|[^\w\s]", text.lower()))


def run_fasttext(data: dict[str, Any], seconds: int) -> list[int]:
    """Its autotuner has no macro-F1, so it gets the rarer of two classes' F1, or accuracy."""
    import fasttext

    for split in ("train", "validation"):
        rows = zip(data[split]["labels"], data[split]["texts"], strict=True)
        lines = (f"{LABEL_PREFIX}{label} {tokenize_text(text)}\n" for label, text in rows)
        Path(f"{split}.txt").write_text("".join(lines), encoding="utf-8")
    labels = data["train"]["labels"]
    classes = set(labels)
    metric = f"f1:{LABEL_PREFIX}{min(classes, key=labels.count)}" if len(classes) == 2 else "f1"
    model = fasttext.train_supervised(
        "train.txt",
        autotuneValidationFile="validation.txt",
        autotuneDuration=seconds,
        autotuneMetric=metric,
        thread=data["thread_count"],
    )
    predictions, _ = model.predict(list(map(tokenize_text, data["test"]["texts"])))
    return [int(label.removeprefix(LABEL_PREFIX)) for [label] in predictions]


def run_autointent(data: dict[str, Any], seconds: int) -> list[int]:
    """Run the preset `classic-light`, with macro-F1 as the objective of its decision rule too."""
    from autointent import Dataset, Pipeline
    from autointent.utils import load_preset

    config = load_preset("classic-light")
    config["embedder_config"] = {"model_name": data["embedder"]}
    config["hpo_config"]["timeout"] = seconds / len(config["search_space"])  # for each node
    config["search_space"][-1]["target_metric"] = "decision_f1"
    pipeline = Pipeline.from_optimization_config(config)
    splits = {
        split: [
            {"utterance": text, "label": label}
            for text, label in zip(data[split]["texts"], data[split]["labels"], strict=True)
        ]
        for split in ("train", "validation")
    }
    pipeline.fit(Dataset.from_dict(splits))
    # It predicts None for a text that it takes to be out of scope.
    return [
        -1 if label is None else int(label) for label in pipeline.predict(data["test"]["texts"])
    ]


if __name__ == "__main__":
    peer, seconds, input_path, output_path = sys.argv[1:]
    run_peer = {"fastText": run_fasttext, "AutoIntent": run_autointent}[peer]
    predictions = run_peer(json.loads(Path(input_path).read_bytes()), int(seconds))
    Path(output_path).write_text(json.dumps(predictions), encoding="ascii")

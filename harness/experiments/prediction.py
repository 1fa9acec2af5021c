"""Uses a selected model: labels new texts, and lists validation errors."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from harness.artifacts.loading import Classifier, load_model
from harness.artifacts.saved_models import iter_metadata, read_model_metadata
from harness.core.devices import DeviceOption
from harness.experiments.model_selection import SelectedModel, load_training_task
from harness.storage.workspace import Workspace
from harness.tables.writer import OutputTable

PREDICTION_BATCH_SIZE = 4096


def describe_model(directory: Path) -> dict[str, Any]:
    metadata = read_model_metadata(directory)
    averages_seeds = any(item.arch == "ensemble" for item in iter_metadata(directory))
    name = metadata.system
    return {
        "description": name if averages_seeds else f"{name}, seed {metadata.seed}",
        "system": name,
        "seed": metadata.seed,
        "val_score": metadata.validation_score,
        "model": str(directory),
    }


class PredictionStream:
    """Predicts (id, text) pairs a batch at a time, as the rows of its `table` are consumed."""

    def __init__(self, classifier: Classifier, examples: Iterator[tuple[str, str]]) -> None:
        self.row_count = 0
        columns = {
            "id": str,
            "label": str,
            **dict.fromkeys(classifier.target_type.probability_columns, float),
        }
        self.table = OutputTable("predictions", columns, self._iter_rows(classifier, examples))

    def _iter_rows(
        self, classifier: Classifier, examples: Iterator[tuple[str, str]]
    ) -> Iterator[list[Any]]:
        target_type = classifier.target_type
        while batch := list(islice(examples, PREDICTION_BATCH_SIZE)):
            ids, texts = zip(*batch, strict=True)
            probabilities = classifier.probabilities(texts)
            labels = target_type.format_decisions(target_type.decode(probabilities))
            rounded = probabilities.astype(float).round(6).tolist()
            for example_id, label, values in zip(ids, labels, rounded, strict=True):
                yield [example_id, label, *values]
            self.row_count += len(batch)


def list_validation_errors(
    model: SelectedModel, count: int, workspace: Workspace, device: DeviceOption
) -> pd.DataFrame:
    """Return the `count` misclassified validation texts with the highest confidence."""
    task = load_training_task(model.row, workspace)
    split = task.validation
    target_type = task.target_type
    probabilities = load_model(model.directory, workspace, device).probabilities(split.texts)
    predicted = target_type.decode(probabilities)
    table = pd.DataFrame(
        {
            "id": split.ids,
            "gold": target_type.format_targets(split.targets),
            "label": target_type.format_decisions(predicted),
            "confidence": target_type.compute_likelihood(predicted, probabilities),
            "text": split.texts,
        }
    )
    return table.query("gold != label").nlargest(count, "confidence").reset_index(drop=True)

"""The tables of an error analysis: predictions, scores by slice, and suspected label errors."""

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from harness.core.metrics import Array
from harness.datasets.slices import Slicing
from harness.datasets.task import Split, Task
from harness.experiments.item_predictions import ItemPredictions

PROBABILITY_DIGITS = 6


def build_prediction_table(
    task: Task, split: Split, systems: Sequence[ItemPredictions], slicings: Sequence[Slicing]
) -> pd.DataFrame:
    """Return a row for each item, in file order. Prefixes keep users' names from colliding."""
    target_type = task.target_type
    columns: dict[str, Any] = {"id": split.ids, "text": split.texts}
    if split.is_labelled:
        columns["gold"] = target_type.format_targets(split.targets)
        columns["error_count"] = sum(
            system.score_examples(task, split).is_wrong for system in systems
        )
    for system in systems:
        columns[f"label:{system.row.name}"] = target_type.format_decisions(system.predicted)
        columns[f"confidence:{system.row.name}"] = system.confidence.round(PROBABILITY_DIGITS)
    columns |= {f"by:{slicing.name}": slicing.list_row_values() for slicing in slicings}
    table = pd.DataFrame(columns | _build_origin_columns(task, split))
    file_order = sorted(range(len(table)), key=lambda row: split.origins[row])
    return table.iloc[file_order].reset_index(drop=True)


def build_slice_table(
    task: Task, split: Split, systems: Sequence[ItemPredictions], slicings: Sequence[Slicing]
) -> pd.DataFrame:
    """Return a row for each slice and system, the whole split first. Scores need gold labels."""
    tables = []
    for slicing in [Slicing("", {"all": list(range(len(split.texts)))}), *slicings]:
        slices = list(slicing.rows_by_value.values())
        system_tables = [
            pd.DataFrame(
                {
                    "by": slicing.name,
                    "value": list(slicing.rows_by_value),
                    "count": list(map(len, slices)),
                    "system": system.row.name,
                    **_score_slices(task, split, system, slices),
                }
            )
            for system in systems
        ]
        tables.append(pd.concat(system_tables).sort_index(kind="stable"))
    return pd.concat(tables, ignore_index=True)


def build_label_error_table(task: Task, probabilities: Array) -> pd.DataFrame:
    """Return the training items for which another label is more probable, by descending margin.

    Args:
        task: The task whose training labels are checked.
        probabilities: Out-of-fold probabilities, shape (n_training_examples, n_labels).
    """
    split, target_type = task.train, task.target_type
    gold, suggested = target_type.to_decisions(split.targets), target_type.decode(probabilities)
    gold_probability = target_type.compute_likelihood(gold, probabilities)
    suggested_probability = target_type.compute_likelihood(suggested, probabilities)
    table = pd.DataFrame(
        {
            "id": split.ids,
            "text": split.texts,
            "gold": target_type.format_decisions(gold),
            "suggested": target_type.format_decisions(suggested),
            "gold_probability": gold_probability,
            "suggested_probability": suggested_probability,
            "margin": suggested_probability - gold_probability,
            **_build_origin_columns(task, split),
        }
    )
    table = table[(table["margin"] > 0) & bool(probabilities.any())].sort_values(
        "margin", ascending=False, kind="stable"
    )
    return table.round(PROBABILITY_DIGITS).reset_index(drop=True)


def _score_slices(
    task: Task, split: Split, system: ItemPredictions, slices: Iterable[list[int]]
) -> dict[str, list[float]]:
    if not split.is_labelled:
        return {}
    examples = system.score_examples(task, split)
    metrics = {"score": task.metric, "macro_f1": "macro_f1", "accuracy": "accuracy"}
    scores: dict[str, list[float]] = {name: [] for name in metrics}
    for subset in map(examples.select_rows, slices):
        values = {metric: subset.compute_metric(metric) for metric in set(metrics.values())}
        for name, metric in metrics.items():
            scores[name].append(values[metric])
    return scores


def _build_origin_columns(task: Task, split: Split) -> dict[str, list[Any]]:
    tables = task.source_tables
    return {
        "file": [tables[origin.source_index].table.path.name for origin in split.origins],
        "line": [origin.line for origin in split.origins],
    }

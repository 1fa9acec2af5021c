"""A record's test predictions, kept so that it can be rescored without its models."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from harness.core.metrics import NO_PREDICTION, Array
from harness.datasets.submissions.reading import Submission
from harness.datasets.task import Task
from harness.utils.files import hash_json, write_atomically

_UNKNOWN = -2


@dataclass(frozen=True, eq=False)
class Predictions:
    labels: tuple[str, ...]
    example_hashes: Array
    """(n_examples, 2): hashes of each example's id and text."""
    classes: Array
    """(n_seeds, n_examples, ...): the decisions, such as indices into `labels`."""
    probabilities: Array | None = None
    """(n_seeds, n_examples, n_labels). An entry may have none."""

    @classmethod
    def from_probabilities(cls, task: Task, probabilities: Sequence[Array]) -> Self:
        stacked = np.stack(probabilities)
        return cls(task.labels, _hash_examples(task), task.target_type.decode(stacked), stacked)

    @classmethod
    def from_submission(cls, task: Task, submission: Submission) -> Self:
        predicted, probabilities = submission
        stacked = None if probabilities is None else probabilities[None]
        return cls(task.labels, _hash_examples(task), predicted[None], stacked)

    @classmethod
    def load(cls, path: Path) -> Self | None:
        """Return None if the file is missing or corrupt."""
        try:
            with safe_open(path, "numpy") as file:
                arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
                return cls(tuple(json.loads(file.metadata()["labels"])), **arrays)
        except (OSError, SafetensorError):
            return None

    def save(self, path: Path) -> None:
        fields = vars(self).items()
        arrays = {
            name: np.ascontiguousarray(value)
            for name, value in fields
            if isinstance(value, np.ndarray)
        }
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(save(arrays, {"labels": json.dumps(self.labels)}))

    def get_probabilities(self, seed_index: int) -> Array | None:
        return None if self.probabilities is None else self.probabilities[seed_index]

    def align_to(self, task: Task) -> Self | None:
        """Reorder to match the task's test split. Return None if an example has no match."""
        hashes = _hash_examples(task)
        rows = self._match_examples(hashes)
        if rows is None:
            return None
        classes = self.classes[:, rows]
        if (classes.ndim == 3) != (task.spec.task_type == "multi_label"):
            return None
        probabilities = None if self.probabilities is None else self.probabilities[:, rows]
        has_same_labels = set(self.labels) == set(task.labels)
        columns = [self.labels.index(label) for label in task.labels] if has_same_labels else []
        if classes.ndim == 2:
            indices = {label: index for index, label in enumerate(task.labels)}
            # The last item maps NO_PREDICTION to itself.
            new_classes = [*(indices.get(label, _UNKNOWN) for label in self.labels), NO_PREDICTION]
            classes = np.array(new_classes)[classes]
        if (classes == _UNKNOWN).any() or (classes.ndim == 3 and not has_same_labels):
            return None
        return replace(
            self,
            labels=task.labels,
            example_hashes=hashes,
            classes=classes[..., columns] if classes.ndim == 3 else classes,
            probabilities=probabilities[..., columns]
            if columns and probabilities is not None
            else None,
        )

    def _match_examples(self, hashes: Array) -> list[int] | None:
        """Match by id and text or, since ids may be row numbers, by an unambiguous text."""
        by_example: dict[tuple[int, int], int] = {}
        by_text: dict[int, int] = {}
        ambiguous_texts = set()
        for row, (id_hash, text_hash) in enumerate(self.example_hashes.tolist()):
            by_example[id_hash, text_hash] = row
            first_row = by_text.setdefault(text_hash, row)
            if first_row != row and (self.classes[:, first_row] != self.classes[:, row]).any():
                ambiguous_texts.add(text_hash)
        examples = [(id_hash, text_hash) for id_hash, text_hash in hashes.tolist()]
        if all(example in by_example for example in examples):
            return [by_example[example] for example in examples]
        if all(text in by_text and text not in ambiguous_texts for _, text in examples):
            return [by_text[text] for _, text in examples]
        return None


def _hash_examples(task: Task) -> Array:
    pairs = zip(task.test.ids, task.test.texts, strict=True)
    return np.array([[int(hash_json(cell), 16) for cell in pair] for pair in pairs], np.uint64)

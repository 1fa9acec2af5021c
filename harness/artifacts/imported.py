"""Imported predictions, stored like a model so that they can be ensembled and submitted."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np

from harness.core.contract import State
from harness.core.metrics import Array
from harness.utils.errors import HarnessError
from harness.utils.files import hash_json


@dataclass(frozen=True)
class ImportedPredictions:
    """Looks up the probabilities that were imported for the test texts."""

    system: str
    state: State

    @staticmethod
    def build_state(texts: Sequence[str], probabilities: Array) -> State:
        hashes = np.array(list(map(_hash_text, texts)), np.uint64)
        return State(arrays={"text_hashes": hashes, "probabilities": probabilities})

    def probabilities(self, texts: Sequence[str]) -> Array:
        """A text that is repeated gets its answers in their imported order."""
        rows_by_hash = defaultdict(list)
        for row, text_hash in enumerate(self.state.arrays["text_hashes"].tolist()):
            rows_by_hash[text_hash].append(row)
        hashes = list(map(_hash_text, texts))
        if count := sum(text_hash not in rows_by_hash for text_hash in hashes):
            raise HarnessError(
                f"{self.system} has no imported prediction for {count:,} of the {len(texts):,} "
                "test texts. Import it again, with --test."
            )
        row_iterators = {text_hash: cycle(rows) for text_hash, rows in rows_by_hash.items()}
        return self.state.arrays["probabilities"][[next(row_iterators[key]) for key in hashes]]


def _hash_text(text: str) -> int:
    return int(hash_json(text.strip()), 16)

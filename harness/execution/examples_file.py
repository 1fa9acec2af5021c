"""The file in which a task's examples reach a worker."""

import json
from pathlib import Path

from harness.core.contract import Data, Examples, Level
from harness.core.scorer import Scorer
from harness.core.targets import TARGET_TYPES
from harness.text.preprocessing import Preprocessing
from harness.utils.files import write_text


def write_examples(path: Path, data: Data) -> None:
    """Write `data` without its pretrained resources. The validation split follows the levels."""
    levels = [
        (level.labels, level.task_type, level.train.texts, level.train.targets.tolist())
        for level in [*data.levels, Level(data.labels, data.validation, data.task_type)]
    ]
    scorer = data.scorer.model_dump() if data.scorer else None
    write_text(path, json.dumps([data.metric, data.level, data.is_pair, scorer, levels]))


def read_examples(path: Path, preprocessing: Preprocessing) -> Data:
    metric, level_index, is_pair, scorer, stored_levels = json.loads(path.read_bytes())
    levels = []
    for labels, task_type, texts, targets in stored_levels:
        target_array = TARGET_TYPES[task_type].to_targets(targets)
        examples = Examples(preprocessing.transform_texts(texts), target_array)
        levels.append(Level(tuple(labels), examples, task_type))
    validation = levels.pop().train
    scorer = Scorer(**scorer) if scorer else None
    return Data.from_levels(levels, level_index, metric, validation, is_pair=is_pair, scorer=scorer)

"""Pretraining through a chain of corpora, from general text to a task's own."""

import math
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock

from harness.models.awd_lstm.corpora import TextCorpus
from harness.models.awd_lstm.language_model import LanguageModel
from harness.models.awd_lstm.serialization import PretrainedLanguageModel, PretrainingStage
from harness.models.awd_lstm.sizes import LanguageModelSize
from harness.models.awd_lstm.streams import EncodedLines, TokenStream, read_lines
from harness.models.awd_lstm.trainer import LanguageModelTrainer
from harness.models.awd_lstm.vocabulary import hash_texts
from harness.text import tokenizer
from harness.training import runtime
from harness.training.devices import get_device_type
from harness.utils.errors import HarnessError
from harness.utils.files import hash_json

VERSION = 1
"""Part of every stage's key. Increment it when a change alters pretraining results."""

CHECKPOINT_SECONDS = 60
LATER_STAGE_LR_FACTOR = 0.5
"""Scales the learning rate after the first stage, to reduce catastrophic forgetting."""


@dataclass(frozen=True)
class PretrainingProgress:
    corpus: str
    tokens: int
    total: int
    loss: float
    """The last step's sampled softmax loss, including the activation penalties."""


@dataclass(frozen=True)
class StageResult:
    stage: PretrainingStage
    path: Path
    """The model file after this stage."""
    reused: bool


def pretrain(
    corpora: Sequence[TextCorpus],
    excluded_texts: Collection[str],
    size: LanguageModelSize,
    stage_directory: Path,
    seed: int = 0,
    on_progress: Callable[[PretrainingProgress], None] = lambda _: None,
    on_stage: Callable[[StageResult], None] = lambda _: None,
) -> list[StageResult]:
    """Train on each corpus in turn, reusing finished stages and resuming an interrupted stage.

    Args:
        corpora: The corpus of each stage.
        excluded_texts: Texts to remove from every corpus.
        size: The model's dimensions and training budget.
        stage_directory: Where each stage's model and checkpoint are stored.
        seed: The seed of initialization, shuffling and dropout.
        on_progress: Called after each optimizer step.
        on_stage: Called after each stage.

    Returns:
        The result of each stage.

    Raises:
        HarnessError: If `corpora` is empty, a corpus is unusable, or training diverges.
    """
    if not corpora:
        raise HarnessError("There is no corpus to pretrain on. Name at least one.")
    excluded_hashes = hash_texts(excluded_texts)
    stage_directory.mkdir(parents=True, exist_ok=True)
    model = PretrainedLanguageModel.create_untrained(size, seed)
    key = hash_json(VERSION, tokenizer.VERSION, size.model_dump(), seed)
    results = []
    for corpus in corpora:
        lines = read_lines(corpus, excluded_hashes, stage_directory)
        key = hash_json(key, corpus.name, lines.fingerprint)
        path = stage_directory / f"{key}.safetensors"
        with FileLock(path.with_suffix(".lock")):  # A concurrent chain waits, then reuses it.
            if not (reused := path.exists()):
                _train_stage(model, corpus, lines, path, on_progress)
        model = PretrainedLanguageModel.load(path)
        stage = model.metadata.stages[-1].model_copy(update={"left_out": lines.excluded_count})
        results.append(StageResult(stage, path, reused))
        on_stage(results[-1])
    return results


def create_trainer(parent: PretrainedLanguageModel, lines: EncodedLines) -> LanguageModelTrainer:
    """Return a trainer that continues the pretraining of `parent` on `lines`."""
    metadata = parent.metadata
    stream = TokenStream(lines, metadata.vocabulary, metadata.size, metadata.seed)
    with runtime.use_seed(metadata.seed):
        model = LanguageModel(metadata.size, stream.counts)
    if metadata.stages:
        model.load_previous_stage(parent.weights)
    return LanguageModelTrainer(
        model, stream, metadata.size.lr * (LATER_STAGE_LR_FACTOR if metadata.stages else 1)
    )


def _train_stage(
    parent: PretrainedLanguageModel,
    corpus: TextCorpus,
    lines: EncodedLines,
    path: Path,
    on_progress: Callable[[PretrainingProgress], None],
) -> None:
    trainer = create_trainer(parent, lines)
    checkpoint_path = path.with_suffix(".checkpoint")
    if checkpoint_path.exists():
        trainer.load_checkpoint(checkpoint_path)
    last_save_time = time.monotonic()
    stream = trainer.stream
    total = stream.step_count * stream.tokens_per_step
    for loss in trainer.iter_steps():
        if not math.isfinite(loss):
            raise HarnessError(f"Pretraining on {corpus.name} diverged. Try another seed.")
        if time.monotonic() - last_save_time >= CHECKPOINT_SECONDS:
            trainer.save_checkpoint(checkpoint_path)
            last_save_time = time.monotonic()
        on_progress(
            PretrainingProgress(corpus.name, trainer.step * stream.tokens_per_step, total, loss)
        )
    _build_stage_model(parent, corpus, trainer, key=path.stem).save(path)
    checkpoint_path.unlink(missing_ok=True)


def _build_stage_model(
    parent: PretrainedLanguageModel, corpus: TextCorpus, trainer: LanguageModelTrainer, key: str
) -> PretrainedLanguageModel:
    stream = trainer.stream
    stage = PretrainingStage(
        corpus=corpus.name,
        files=tuple(path.name for path in corpus.files),
        key=key,
        lines=len(stream.training_lines),
        left_out=stream.lines.excluded_count,
        words=len(stream.vocabulary),
        tokens=stream.step_count * stream.tokens_per_step,
        seconds=trainer.seconds,
        perplexity=trainer.model.compute_perplexity(stream.held_out),
        device=get_device_type(),
    )
    changes = {"stages": (*parent.metadata.stages, stage), "vocabulary": tuple(stream.vocabulary)}
    return PretrainedLanguageModel(
        parent.metadata.model_copy(update=changes),
        {name: tensor.cpu().numpy() for name, tensor in trainer.model.state_dict().items()},
        np.union1d(parent.hashes, stream.lines.hashes[stream.training_lines]),
    )

"""The pretraining workflow: download, train stage by stage, and save and log each stage."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.progress import Progress

from harness.datasets.task import Task, load_task
from harness.datasets.task_file import TaskFile
from harness.models.awd_lstm import pretraining
from harness.models.awd_lstm.corpora import NAMED_CORPORA, TextCorpus, get_named_corpus
from harness.models.awd_lstm.sizes import SIZES
from harness.models.awd_lstm.store import LanguageModelStore
from harness.storage.downloads import download_missing_files
from harness.storage.workspace import Workspace
from harness.tracking.tracker import log_stage
from harness.utils.console import console, print_message, print_warning
from harness.utils.errors import HarnessError
from harness.utils.progress import log_progress


@dataclass(frozen=True)
class PretrainingConfig:
    model_name: str
    corpora: Sequence[TextCorpus]
    task_files: Sequence[TaskFile]
    """The tasks whose validation and test texts are excluded from every stage."""
    training_task_names: Sequence[str]
    """The subset of those tasks whose training texts form the last stage."""
    size: str
    seed: int


def run_pretraining(config: PretrainingConfig, workspace: Workspace) -> list[dict[str, Any]]:
    """Train or reuse each stage, and return a row for each."""
    downloads = [download for corpus in config.corpora for download in corpus.downloads]
    downloads += [download for file in config.task_files for download in file.downloads.values()]
    download_missing_files(downloads)
    tasks = {file.name: load_task(file) for file in config.task_files}
    held_out_texts = [text for task in tasks.values() for text in task.held_out_texts]
    corpora = list(config.corpora)
    if config.training_task_names:
        corpora.append(_build_task_corpus(config.training_task_names, tasks))

    store = LanguageModelStore(workspace)
    model_names = _get_model_names(config.model_name, corpora)
    rows: list[dict[str, Any]] = []

    def on_stage(result: pretraining.StageResult) -> None:
        model_name = model_names[len(rows)]
        _save_stage(store, model_name, result, is_last=model_name == config.model_name)
        rows.append({"model": model_name, "reused": result.reused} | result.stage.model_dump())
        log_stage(workspace, result.stage, config.size, config.seed)

    size = SIZES[config.size]
    with workspace.get_lock(f"pretrained-{config.model_name}"), _show_progress() as on_progress:
        pretraining.pretrain(
            corpora, held_out_texts, size, store.stages, config.seed, on_progress, on_stage
        )
    return rows


def resolve_corpora(sources: Sequence[str], workspace: Workspace) -> list[TextCorpus]:
    """Return a corpus for each name or path in `sources`, or all named corpora if it is empty."""
    corpora: dict[tuple[Path, ...], TextCorpus] = {}
    for source in sources or NAMED_CORPORA:
        corpus = _resolve_corpus(str(source), workspace)
        paths = tuple(path.resolve() for path in corpus.files)
        if paths in corpora:
            raise HarnessError(f"The corpus {source} is given more than once. List it once.")
        corpora[paths] = corpus
    return list(corpora.values())


def _resolve_corpus(source: str, workspace: Workspace) -> TextCorpus:
    if source in NAMED_CORPORA:
        return get_named_corpus(source, workspace.data_dir)
    path = Path(source).expanduser()
    return TextCorpus(re.sub(r"[^\w-]+", "-", path.name.partition(".")[0]), (path,))


def _build_task_corpus(task_names: Sequence[str], tasks: Mapping[str, Task]) -> TextCorpus:
    texts = dict.fromkeys(text for name in task_names for text in tasks[name].train.texts)
    return TextCorpus("-".join(task_names), texts=list(texts))


def _get_model_names(name: str, corpora: Sequence[TextCorpus]) -> list[str]:
    """Return a distinct name for each stage. Corpus names contain no '.', but may repeat."""
    counts: Counter[str] = Counter()
    model_names = []
    for corpus in corpora[:-1]:
        counts[corpus.name] += 1
        suffix = f".{counts[corpus.name]}" if counts[corpus.name] > 1 else ""
        model_names.append(f"{name}.{corpus.name}{suffix}")
    return [*model_names, name]


def _save_stage(
    store: LanguageModelStore, model_name: str, result: pretraining.StageResult, is_last: bool
) -> None:
    if new_name := store.preserve_model(model_name, result.path):
        print_warning(
            f"The name {model_name} now refers to this model. The earlier model is kept: to use "
            f"it, pass --pretrained {new_name}."
        )
    store.add_model(model_name, result.path, latest=is_last)
    stage = result.stage
    print_message(
        f"{stage.corpus}{' (reused)' if result.reused else ''}: held-out perplexity "
        f"{stage.perplexity:.1f}. Validation and test texts excluded: {stage.left_out:,}."
    )


@contextmanager
def _show_progress() -> Iterator[Callable[[pretraining.PretrainingProgress], None]]:
    """Show a progress bar or periodic status lines, and yield the callback that updates them."""
    status = "Pretraining: reading the corpus"
    progress = Progress(console=console, transient=True, disable=not console.is_terminal)
    bar = progress.add_task("reading", total=None)

    def on_progress(step: pretraining.PretrainingProgress) -> None:
        nonlocal status
        status = (
            f"Pretraining on {step.corpus}: {step.tokens:,} of {step.total:,} tokens, "
            f"loss {step.loss:.3f}"
        )
        progress.update(bar, description=step.corpus, completed=step.tokens, total=step.total)

    with progress, log_progress(lambda: status):
        yield on_progress

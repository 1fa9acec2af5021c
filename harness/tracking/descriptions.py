"""The Markdown descriptions of experiments, runs and models."""

from mlflow.models import ModelSignature
from mlflow.types import Schema

from harness.reporting.formatting import format_metric_name, format_score
from harness.reporting.markdown import escape_markdown, join_blocks
from harness.results.records import TaskMetadata
from harness.results.rows import LeaderboardRow
from harness.search.study import Trial
from harness.utils.errors import format_truncated_list

_USAGE = """With `MLFLOW_TRACKING_URI` set to this server's address:

```python
import mlflow

model = mlflow.pyfunc.load_model("{uri}")
model.predict(model.input_example)
```

```sh
mlflow models serve -m {uri} --port 8000
```"""


def render_task_description(task: TaskMetadata) -> str:
    row_counts = ", ".join(f"{count:,} {split}" for split, count in task.rows.items() if count)
    summary = f"Metric: {format_metric_name(task.metric)}. Rows: {row_counts}."
    return join_blocks(*map(escape_markdown, [task.title, summary, task.note, task.credit]))


def render_finalist_description(row: LeaderboardRow, best_trial_index: int | None) -> str:
    record = row.record
    sentences = []
    if record.kind == "ensemble":
        sentences.append(f"Built from {escape_markdown(', '.join(record.members))}.")
    elif record.kind == "imported":
        sentences.append("Imported predictions, with no model.")
    elif best_trial_index is not None:
        sentences.append(f"Trial #{best_trial_index} is the best of {record.trial_count}.")
    elif not record.study:
        sentences.append("Fixed settings, with no search.")
    if len(record.seeds) > 1:
        sentences.append(f"Validation and test scores are means over {len(record.seeds)} seeds.")
    return " ".join(sentences)


def render_model_description(
    row: LeaderboardRow, seed: int, signature: ModelSignature, model_id: str
) -> str:
    """A logged model's page shows neither its signature nor how to load it."""
    return join_blocks(
        f"**Inputs:** {_render_schema(signature.inputs)}",
        f"**Outputs:** {_render_schema(signature.outputs)}",
        _render_seed_scores(row, seed),
        _USAGE.format(uri=f"models:/{model_id}"),
    )


def _render_schema(schema: Schema) -> str:
    columns = [f"{column['name']} ({column['type']})" for column in schema.to_dict()]
    return escape_markdown(format_truncated_list(columns))


def _render_seed_scores(row: LeaderboardRow, seed: int) -> str:
    seeds = row.record.seeds
    if len(seeds) == 1:
        return ""
    index = [result.seed for result in seeds].index(seed)
    evaluations = {"validation": seeds[index].validation}
    if row.evaluations:
        evaluations["test"] = row.evaluations[index]
    scores = " and ".join(
        f"{format_score(evaluation.compute_metric(row.task.metric, row.task.labels))} on {split}"
        for split, evaluation in evaluations.items()
    )
    return (
        f"This is seed {seed}, the best of {len(seeds)} on validation. It scores {scores}. "
        "The metrics below are the system's means over seeds or folds."
    )


def render_trial_description(trial: Trial) -> str:
    run = trial.run
    if run.state == "failed":
        return "Failed. The tag error has the cause."
    if run.state == "pruned":
        return f"Pruned after epoch {len(run.epochs)}, when it trailed the earlier trials."
    if trial.reused:
        return "Complete. It reuses the training of another trial."
    return (
        f"Complete. Its scores are those of epoch {run.best_epoch}." if run.epochs else "Complete."
    )

"""The shell commands that retrain a row's models."""

import shlex
from collections.abc import Sequence

from harness.results.records import build_default_name
from harness.results.rows import LeaderboardRow
from harness.systems.variants import Variant
from harness.utils.names import format_setting


def build_page_commands(rows: Sequence[LeaderboardRow]) -> list[str]:
    """Return the distinct commands that retrain all `rows`, in execution order.

    Rows that depend on their members' folds come first, as those may have been changed since.
    """
    dependent_rows = sorted(filter(_depends_on_folds, rows), key=lambda row: row.record.created)
    commands = (item for row in [*dependent_rows, *rows] for item in build_retrain_commands(row))
    return list(dict.fromkeys(commands))


def build_retrain_commands(row: LeaderboardRow, parent: LeaderboardRow | None = None) -> list[str]:
    """Return distinct commands in execution order: an ensemble's follows those of its members.

    Args:
        row: The row to retrain.
        parent: A row that was fitted to the folds of `row`, and whose folds `row` therefore gets.
    """
    if row.record.kind == "imported":
        return [shlex.join(["harness", *_build_import_arguments(row)])]
    is_ensemble = row.record.kind == "ensemble"
    if is_ensemble and not row.member_rows:
        return [f"# {shlex.quote(row.name)} cannot be retrained: a member's record was replaced."]
    if is_ensemble:
        arguments = _build_ensemble_arguments(row)
    else:
        arguments = [*_build_sweep_arguments(row), *_build_fold_arguments(parent or row)]
    if row.record.test_withheld:
        arguments.append("--no-test")
    parent = row if _depends_on_folds(row) else parent
    commands = [
        item for member in row.member_rows for item in build_retrain_commands(member, parent)
    ]
    commands.append(shlex.join(["harness", *arguments]))
    return list(dict.fromkeys(commands))


def _depends_on_folds(row: LeaderboardRow) -> bool:
    record = row.record
    return bool(record.weights or record.fold_model_count or record.arch == "thresholds")


def _build_fold_arguments(row: LeaderboardRow) -> list[str]:
    arguments = ["--folds", str(row.fold_count or 0)]
    if row.cross_validation and row.cross_validation.repeat_count > 1:
        arguments += ["--repeats", str(row.cross_validation.repeat_count)]
    return arguments


def _build_import_arguments(row: LeaderboardRow) -> list[str]:
    record = row.record
    arguments = ["import-predictions", "--task", row.task.name, "--name", record.system]
    arguments += ["--validation", "FILE"]
    arguments += ["--train", "FILE"] if record.cross_validations else []
    return arguments if record.test_withheld else [*arguments, "--test", "FILE"]


def _build_ensemble_arguments(row: LeaderboardRow) -> list[str]:
    record = row.record
    arguments = [record.arch, "--task", row.task.name, *map(_get_exact_name, row.member_rows)]
    name = record.system.partition("/")[2]
    default_name = build_default_name(record.members, bool(record.fold_model_count))
    if record.arch == "ensemble" and name != default_name:
        arguments += ["--name", name]
    if record.fold_model_count:
        arguments.append("--fold-models")
    return [*arguments, "--greedy"] if record.weights else arguments


def _get_exact_name(row: LeaderboardRow) -> str:
    """Return the system's name, with the record's key if that name also has other models."""
    models = {item.model_key for item in row.task_records if item.system == row.record.system}
    return row.qualified_name if len(models) > 1 else row.record.system


def _build_sweep_arguments(row: LeaderboardRow) -> list[str]:
    record = row.record
    arguments = ["sweep", "--task", row.task.name, "--arch", record.arch]
    if record.embeddings:
        embeddings = record.vectors.argument if record.vectors else record.embeddings
        arguments += ["--embeddings", embeddings]
    if model := record.pretrained:
        arguments += ["--encoder", model.source] if model.source else ["--pretrained", model.name]
    if record.joint:
        arguments.append("--joint")
    arguments += _build_variant_arguments(record.variant)
    arguments += ["--no-search", "--seeds", str(len(record.seeds))]
    ablation = record.variant.ablation
    for name, value in record.config.items():
        if not (ablation and ablation.key == name):
            arguments += ["--set", f"{name}={format_setting(value)}"]
    return arguments


def _build_variant_arguments(variant: Variant) -> list[str]:
    arguments = ["--name", variant.name] if variant.name else []
    for file in variant.extra_data.files if variant.extra_data else ():
        arguments += ["--extra-train", file]
    if variant.ablation:
        arguments += ["--ablate", variant.ablation.label]
    return arguments

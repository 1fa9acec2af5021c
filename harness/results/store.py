"""Reads and writes one task's directory under `results/`."""

import re
from pathlib import Path
from shutil import rmtree

from harness.results.precedence import is_same_system, makes_obsolete
from harness.results.records import ResultRecord, TaskMetadata
from harness.storage.workspace import Workspace
from harness.utils.serialization import read_json, write_json


class ResultStore:
    """One task's records, and the private files that belong to them."""

    def __init__(self, workspace: Workspace, task: str) -> None:
        self._workspace = workspace
        self._task = task
        self.directory = workspace.results / task
        self._metadata_path = self.directory / "task.json"

    @classmethod
    def list_stores(cls, workspace: Workspace) -> list["ResultStore"]:
        paths = sorted(workspace.results.glob("*/task.json"))
        return [cls(workspace, path.parent.name) for path in paths]

    def read_task_metadata(self) -> TaskMetadata | None:
        path = self._metadata_path
        return read_json(TaskMetadata, path) if path.exists() else None

    def save_task_metadata(self, metadata: TaskMetadata) -> None:
        stored = self.read_task_metadata()
        if stored is None or metadata != stored.model_copy(update={"format": metadata.format}):
            write_json(self._metadata_path, metadata)

    def read_records(self) -> list[ResultRecord]:
        return list(self._read_records("").values())

    def get_predictions_path(self, record: ResultRecord) -> Path:
        """Outside `results/`, since predictions and scores together reveal gold labels."""
        directory = self._workspace.get_task_directory(self._task) / "predictions"
        return directory / f"{record.key}.safetensors"

    def save_record(self, record: ResultRecord, replace: bool = False) -> None:
        """Write a record, and delete those that it makes obsolete.

        Args:
            record: It inherits the obsolete records' results on other test sets, and their folds.
            replace: Also delete the system's other records, with their test results.
        """
        # A sweep of another task reads these records when it renders the leaderboard.
        with self._workspace.get_lock("leaderboard"):
            stem = _get_file_stem(record)
            deleted = {
                path: other
                for path, other in self._read_records(stem).items()
                if makes_obsolete(record, other) or (replace and self._shares_row(record, other))
            }
            obsolete = [other for other in deleted.values() if makes_obsolete(record, other)]
            destination = self.directory / f"{stem}.{record.key}.record.json"
            write_json(destination, _merge_results(record, obsolete))
            for path, other in deleted.items():
                if path != destination:
                    path.unlink()
                if other.key != record.key:
                    self._delete_private_files(other)

    def _shares_row(self, record: ResultRecord, other: ResultRecord) -> bool:
        """Like `is_same_system`, but also for a record made under another metric of the task."""
        metadata = self.read_task_metadata()
        if metadata and {record.data, other.data} <= metadata.data_fingerprints:
            other = other.model_copy(update={"data": record.data})
        return is_same_system(record, other)

    def _read_records(self, file_stem: str) -> dict[Path, ResultRecord]:
        paths = sorted(self.directory.glob(f"{file_stem}*.record.json"))
        return {path: read_json(ResultRecord, path) for path in paths}

    def _delete_private_files(self, record: ResultRecord) -> None:
        self.get_predictions_path(record).unlink(missing_ok=True)
        if record.finalist and all(
            other.finalist != record.finalist for other in self.read_records()
        ):
            model_directory = self._workspace.get_model_directory(self._task, record.finalist)
            rmtree(model_directory, ignore_errors=True)


def _get_file_stem(record: ResultRecord) -> str:
    stem = re.sub(r"[^a-z0-9.]+", "-", record.system.lower()).strip("-.")[:60] or "entry"
    return f"{stem}.{record.size}-labels" if record.size else stem


def _merge_results(record: ResultRecord, obsolete: list[ResultRecord]) -> ResultRecord:
    tests = {test.fingerprint: test for other in [*obsolete, record] for test in other.all_tests}
    earlier = [test for test in tests.values() if test is not record.test]
    for other in [*obsolete, record]:
        for result in other.cross_validations if other.finalist == record.finalist else []:
            record = record.with_cross_validation(result)
    return record.model_copy(update={"earlier_tests": earlier})

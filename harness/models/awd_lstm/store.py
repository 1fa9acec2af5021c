"""A workspace's pretrained language models.

A name can be reassigned to a new model, so a reference holds the key of the model's last stage,
whose file is immutable.
"""

import shlex
from pathlib import Path
from shutil import copyfile

from harness.core.resources import ResourceReference
from harness.datasets.task import Task
from harness.models.awd_lstm.serialization import count_seen_texts, read_language_model_metadata
from harness.storage.workspace import Workspace
from harness.utils.errors import HarnessError, format_unknown_name
from harness.utils.files import hash_file, write_atomically, write_text


def _read_model_key(path: Path) -> str:
    return read_language_model_metadata(path).stages[-1].key


class LanguageModelStore:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._directory = workspace.private_directory / "pretrained"
        self.stages = self._directory / "stages"
        # Modification times are not preserved when a workspace is copied.
        self._latest_path = self._directory / "latest.txt"

    def list_files(self) -> dict[str, Path]:
        return {path.stem: path for path in sorted(self._directory.glob("*.safetensors"))}

    def preserve_model(self, name: str, stage_path: Path) -> str | None:
        """If `name` holds a model other than `stage_path`, copy it to a new name and return it."""
        path = self._directory / f"{name}.safetensors"
        if not path.exists() or (sha256 := hash_file(path, "sha256")) == hash_file(
            stage_path, "sha256"
        ):
            return None
        new_name = f"{name}-{sha256[:8]}"
        self.add_model(new_name, path, latest=False)
        return new_name

    def add_model(self, name: str, stage_path: Path, latest: bool) -> None:
        with write_atomically(self._directory / f"{name}.safetensors") as temporary_path:
            copyfile(stage_path, temporary_path)
        if latest:
            write_text(self._latest_path, name)

    def find_models(self, names: list[str], task: str) -> list[ResourceReference]:
        """Return the models with these `names`, or the latest model if `names` is empty."""
        files = self.list_files()
        if not (files and (names or self._latest_path.exists())):
            raise HarnessError(
                "This workspace has no pretrained language model. "
                + self._format_pretrain_hint(task)
            )
        names = names or [self._latest_path.read_text(encoding="utf-8").strip()]
        for name in set(names) - files.keys():
            raise HarnessError(format_unknown_name("pretrained language model", name, files))
        return [ResourceReference(name=name, key=_read_model_key(files[name])) for name in names]

    def get_model_path(self, model: ResourceReference, task: Task) -> Path:
        """Return the model's path. Raise if it was pretrained on the held-out texts of `task`."""
        path = self.stages / f"{model.key}.safetensors"
        if not path.exists():  # Only the named file may have been copied from another workspace.
            if model not in self.find_models([model.name], task.name):
                raise HarnessError(
                    f"The language model {model.name} has been replaced. Sweep again."
                )
            path = self.list_files()[model.name]
        if count := count_seen_texts(path, task.held_out_texts):
            raise HarnessError(
                f"The language model {model.name} was pretrained on {count:,} of task "
                f"{task.name}'s validation and test texts. {self._format_pretrain_hint(task.name)}"
            )
        return path

    def _format_pretrain_hint(self, task: str) -> str:
        command = shlex.join(["harness", "pretrain", "--task", task, *self._workspace.cli_options])
        return (
            "This makes one for the task, in about half an hour from Wikipedia and tweets, "
            f"or from your own --corpus FILE:\n  {command}"
        )

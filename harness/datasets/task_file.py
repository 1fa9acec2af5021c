"""The schema of `tasks/NAME.toml`."""

from collections.abc import Callable, Mapping
from importlib.util import decode_source
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, model_validator

from harness.core.scorer import Scorer
from harness.core.targets import TARGET_TYPES, TaskType
from harness.datasets.labels.formats import FORMAT_2_NAMES, LABEL_FORMATS
from harness.datasets.labels.names import normalize_label
from harness.datasets.submissions.schema import SubmissionFormat, migrate_submission_keys
from harness.storage import registry
from harness.storage.downloads import Download
from harness.storage.workspace import Workspace
from harness.tables import reader
from harness.tables.layout import Column, Layout
from harness.tables.table import Table
from harness.utils.errors import HarnessError, format_unknown_name
from harness.utils.serialization import StrictModel, VersionedDocument, parse_document, read_toml


def to_string_list(value: object) -> list[str]:
    """Let users write `1` or `"OFF"` for `["1"]` or `["OFF"]`."""
    return [str(item) for item in (value if isinstance(value, list | tuple) else [value])]


StringList = Annotated[tuple[str, ...], BeforeValidator(to_string_list)]
TextColumns = Column | tuple[Column, Column]
"""Two columns make a task of text pairs."""
LabelColumns = Column | tuple[Column, ...]
"""Several columns each hold one label's indicator or probability."""


def to_columns(columns: LabelColumns) -> tuple[Column, ...]:
    return columns if isinstance(columns, tuple) else (columns,)


class SourceSpec(Layout, frozen=True):
    """One file. Columns named here replace the task's."""

    file: str
    id: Column | None = None
    text: TextColumns | None = None
    label: LabelColumns | None = None
    from_dataframe: bool = False
    """Whether `add_task` wrote the file from a DataFrame, without its unused columns."""


def _parse_sources(value: object) -> object:
    """Accept one TOML table in place of an array of tables."""
    return (SourceSpec.model_validate(value),) if isinstance(value, dict) else value


Sources = Annotated[tuple[SourceSpec, ...], BeforeValidator(_parse_sources)]

SplitName = Literal["train", "validation", "test"]
SPLIT_NAMES: tuple[SplitName, ...] = get_args(SplitName)
_ROLES = (*SPLIT_NAMES, *(f"{split}_labels" for split in SPLIT_NAMES))
LATEST_SPLIT_VERSION = 3


class RemoteFile(StrictModel, frozen=True):
    size: int
    sha256: str


class PublishedScores(StrictModel, frozen=True):
    """The official competition's test scores, in the task's metric."""

    competition: str
    teams: tuple[float, ...]
    baselines: dict[str, float] = {}


class ScorerSpec(StrictModel, frozen=True):
    file: str
    function: str
    lower_is_better: bool


class TaskSpec(VersionedDocument, frozen=True):
    title: str = ""
    note: str = ""
    credit: str = ""
    licence: str = ""
    id: Column | None = None
    text: TextColumns
    label: LabelColumns
    task_type: TaskType = "single_label"
    label_separator: str | None = Field(None, min_length=1, max_length=1)
    """The character between the labels or votes of a cell. By default, a comma."""
    label_format: str | None = None
    """A key of `LABEL_FORMATS` or `FORMAT_2_NAMES`. By default, the training files decide."""
    labels: StringList = ()
    metric: str | None = None
    """By default, the scorer if there is one, and else the task type's default."""
    scorer: ScorerSpec | None = None
    group: Column | None = None
    """Rows with equal values in this column stay on one side of every generated split."""
    split_column: Column | None = None
    split_version: Literal[1, 2, 3] = 1
    """1 groups duplicates by text and keeps file order. 2 groups them by tokens and sorts rows.
    3 also groups a pair with its reverse."""
    replaced_splits: tuple[Literal["validation", "test"], ...] = ()
    """Under `split_version` 1, the splits for which `is_split_replaced` holds."""
    test_share: float = Field(0.0, ge=0, le=0.5)
    """For data with no official test set: the fraction of training rows to hold out as one."""
    stratify: tuple[Column, ...] = ()
    levels: tuple[str, ...] = ()
    """The tasks of its hierarchy, itself included, for joint training."""
    embeddings: tuple[str, ...] = ("learnt", "glove")
    submission: SubmissionFormat = SubmissionFormat()
    where: dict[str, StringList] = {}
    where_not: dict[str, StringList] = {}
    train: Sources = Field(min_length=1)
    validation: Sources = ()
    test: Sources = ()
    train_labels: SourceSpec | None = None
    validation_labels: SourceSpec | None = None
    test_labels: SourceSpec | None = None
    test_placeholder: str | None = None
    """The test files count as unlabelled while all their rows have this label."""
    obtain: str = ""
    """Instructions for obtaining files that must be copied to the data directory manually."""
    mirrors: tuple[str, ...] = ()
    downloads: dict[str, RemoteFile] = {}
    published: PublishedScores | None = None

    @property
    def sources(self) -> list[SourceSpec]:
        return [source for role in _ROLES for source in self.list_sources(role)]

    @property
    def is_pair(self) -> bool:
        return isinstance(self.text, tuple)

    @property
    def label_columns(self) -> tuple[Column, ...]:
        return to_columns(self.label)

    @property
    def has_class_cells(self) -> bool:
        """Whether each label cell is the name of a class."""
        has_one_value = len(self.label_columns) == 1 and not self.label_separator
        is_default = self.task_type == "single_label" and has_one_value and not self.label_format
        return is_default or self.label_format == "class"

    @property
    def merges_rows(self) -> bool:
        return self.label_format in LABEL_FORMATS and LABEL_FORMATS[self.label_format].merges_rows

    def update_fields(self, **changes: Any) -> "TaskSpec":
        """Return a validated copy with `changes`."""
        return parse_document(TaskSpec, self.model_dump(exclude_unset=True) | changes, "The task")

    def list_sources(self, role: str) -> tuple[SourceSpec, ...]:
        """Return the files of a key such as `train` or `test_labels`."""
        value = getattr(self, role) or ()
        return value if isinstance(value, tuple) else (value,)

    def move_sources(self, new_files: Mapping[str, str]) -> "TaskSpec":
        """Return a copy in which each file that is a key of `new_files` is its value."""
        changes: dict[str, Any] = {}
        for role in filter(self.list_sources, _ROLES):
            sources = [
                source.model_copy(update={"file": new_files.get(source.file, source.file)})
                for source in self.list_sources(role)
            ]
            changes[role] = sources if role in SPLIT_NAMES else sources[0]
        return self.update_fields(**changes)

    def get_label_source(self, split: str) -> SourceSpec | None:
        """Return the separate file that has the labels of `split`, if there is one."""
        return getattr(self, f"{split}_labels")

    def is_split_replaced(self, split: str) -> bool:
        """Whether the files of `split` replace the rows that the training files assign to it."""
        is_enabled = self.split_version > 1 or split in self.replaced_splits
        return split != "train" and bool(getattr(self, split)) and is_enabled

    @model_validator(mode="before")
    @classmethod
    def _migrate_submission_keys(cls, fields: object) -> object:
        return migrate_submission_keys(fields) if isinstance(fields, dict) else fields

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if len(set(map(normalize_label, self.labels))) < len(self.labels):
            raise ValueError("labels: two labels are equal after normalization")
        metrics = TARGET_TYPES[self.task_type](self.labels).list_metrics()
        if self.labels and self.metric not in (None, *metrics):
            kind = f"metric of {self.task_type.replace('_', '-')} tasks called"
            raise ValueError(format_unknown_name(kind, str(self.metric), metrics))
        if name := self.label_format:
            names = FORMAT_2_NAMES.get(name, [name])
            if names[0] not in LABEL_FORMATS:
                raise ValueError(format_unknown_name("label_format", name, LABEL_FORMATS))
            if all(LABEL_FORMATS[name].task_type != self.task_type for name in names):
                raise ValueError(f"label_format: {name} does not give a {self.task_type} task")
        if self.labels:
            self.submission.check_labels(self.labels, self.task_type == "multi_label")
        if self.is_pair and any(column.value == "text" for column in self.submission.columns):
            raise ValueError('submission.columns: value = "text" does not apply to text pairs')
        for source in self.sources:
            if source.text is not None and isinstance(source.text, tuple) != self.is_pair:
                raise ValueError(f"text: {source.file} and the task differ in their column count")
        if any(Path(file).is_absolute() or ".." in Path(file).parts for file in self.downloads):
            raise ValueError("downloads: a file must be inside the data directory")
        return self


class TaskFile:
    """A task's specification, and the paths of its files.

    A caller that opens the files repeatedly passes a memoized `open_table`.
    """

    def __init__(
        self,
        path: Path,
        spec: TaskSpec,
        workspace: Workspace,
        open_table: Callable[..., Table] = reader.open_table,
    ) -> None:
        self.open_table = open_table
        self.name = path.stem
        self.path = path
        self.spec = spec
        self._workspace = workspace
        self.downloads = {
            file: Download(
                workspace.data_dir / file,
                tuple(f"{mirror}/{Path(file).name}" for mirror in spec.mirrors),
                remote.size,
                f"sha256:{remote.sha256}",
            )
            for file, remote in spec.downloads.items()
            if any(source.file == file for source in spec.sources)
        }

    @classmethod
    def from_name(cls, name: str, workspace: Workspace) -> "TaskFile":
        entry = registry.get_entry("task", name, registry.discover_tasks(workspace))
        return cls.from_path(entry.path, workspace)

    @classmethod
    def from_path(cls, path: Path, workspace: Workspace) -> "TaskFile":
        return cls(path, parse_document(TaskSpec, read_toml(path), path), workspace)

    def with_spec(self, spec: TaskSpec) -> "TaskFile":
        return TaskFile(self.path, spec, self._workspace, self.open_table)

    @property
    def paths(self) -> list[Path]:
        """The paths of the TOML file and of the data files, which may not exist yet."""
        scorer_paths = [self.path.parent / self.spec.scorer.file] if self.spec.scorer else []
        return [self.path, *map(self._get_source_path, self.spec.sources), *scorer_paths]

    @property
    def is_available(self) -> bool:
        return all(path.exists() for path in self.paths)

    def read_scorer(self) -> Scorer | None:
        if (spec := self.spec.scorer) is None:
            return None
        path = (self.path.parent / spec.file).resolve()  # a new task's directory may not exist
        try:
            source = decode_source(path.read_bytes())
        except (OSError, SyntaxError, UnicodeDecodeError) as error:
            raise HarnessError(f"Cannot read task {self.name}'s scorer {path}: {error}") from None
        return Scorer(
            file_name=Path(spec.file).name, source=source, **spec.model_dump(exclude={"file"})
        )

    def locate_source(self, source: SourceSpec) -> Path:
        """Return the path of `source`, after verifying the checksum of a downloaded file."""
        path = self._get_source_path(source)
        download = self.downloads.get(source.file)
        if self.spec.obtain and not path.exists():
            raise HarnessError(f"Task {self.name} needs {path}. {self.spec.obtain}")
        if source.from_dataframe and not path.exists():
            raise HarnessError(
                f"Task {self.name} needs {path}, which add_task wrote from a DataFrame. A file "
                "with gold test labels is not committed: copy it from the original workspace, or "
                "pass the DataFrame to add_task again with update=True."
            )
        if download and not download.matches_checksum(path):
            raise HarnessError(
                f"{path} is not the official file: its checksum is not {download.checksum}. Remove "
                "it to download it again, or use it in a task of your own with `harness task add`."
            )
        return path

    def _get_source_path(self, source: SourceSpec) -> Path:
        if self.spec.obtain or source.file in self.downloads:
            return self._workspace.data_dir / source.file
        return (self.path.parent / source.file).resolve()

"""Trials in Optuna's store, which is their source of truth.

A trial is stored once, finished, in one transaction. So whenever a process dies, the store holds
no trial that is half-written or forever running.
"""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from uuid import uuid4

import optuna
from optuna.distributions import BaseDistribution
from optuna.storages import RDBStorage
from optuna.trial import FrozenTrial, TrialState
from pydantic import Field
from sqlalchemy import NullPool

from harness.core.run import RunResult
from harness.core.space import Value
from harness.utils.errors import HarnessError
from harness.utils.files import build_sqlite_uri, write_atomically
from harness.utils.serialization import (
    FORMAT_VERSION,
    StrictModel,
    VersionedDocument,
    parse_document,
)

optuna.logging.set_verbosity(optuna.logging.WARNING)
# It logs the SQL of a failed query, before the error that `_translate_errors` reports.
logging.getLogger("optuna.storages._rdb.storage").setLevel(logging.ERROR)

_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


_DAMAGE_CODES = {sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR}


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    """Report a failure to use the database at `path`, with the cause that the libraries wrap."""
    try:
        yield
    except HarnessError:
        raise
    except Exception as error:  # Optuna raises many types when it decodes a damaged row
        cause: BaseException = error
        while not isinstance(cause, sqlite3.Error) and cause.__cause__:
            cause = cause.__cause__
        code = getattr(cause, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
        if code not in _DAMAGE_CODES:
            raise HarnessError(f"Cannot store or read trials in {path}: {cause}.") from error
        summary = " ".join(str(cause).splitlines()[:2])[:200]
        raise HarnessError(
            f"{path} is damaged ({type(cause).__name__}: {summary}). Restore it from a backup, "
            f"or rename it to {path.name}.damaged and run the sweep again, which repeats the "
            "trials. Published results and saved models are kept."
        ) from error


def _connect(path: Path, create_tables: bool = False) -> RDBStorage:
    """With `NullPool`, the file is open only during a transaction, so it can be renamed."""
    options = {"poolclass": NullPool, "connect_args": {"timeout": 60}}
    return RDBStorage(build_sqlite_uri(path), options, skip_table_creation=not create_tables)


class Trial(StrictModel, frozen=True):
    config: dict[str, Value]
    draw: int = 0
    """Which of the sampler's proposals it was. Trials finish out of order."""
    seed: int
    run: RunResult
    reused: bool = False
    """Whether its epochs were trained for another trial, and are counted there."""
    finished: datetime = Field(default_factory=lambda: datetime.now(UTC))
    versions: dict[str, str] = {}

    @property
    def seconds(self) -> float:
        return 0.0 if self.reused else self.run.seconds

    @property
    def epochs_trained(self) -> int:
        return 0 if self.reused else len(self.run.epochs)

    def to_optuna_trial(self, distributions: dict[str, BaseDistribution]) -> FrozenTrial:
        score, pruned = self.run.score, self.run.state == "pruned"
        return optuna.trial.create_trial(
            state=_STATES[self.run.state],
            value=score,
            params=self.config,
            distributions=distributions,
            # TPE ranks pruned trials by how far they got, and then by their score there.
            intermediate_values={len(self.run.epochs): score}
            if pruned and score is not None
            else {},
        )


class StudyInfo(VersionedDocument, frozen=True):
    key: str
    uid: str = Field(default_factory=lambda: uuid4().hex)
    """Tells apart studies with one key, made in different workspaces."""
    system: str
    arch: str
    embeddings: str | None
    sampler: str
    data: str
    labels: tuple[str, ...]
    metric: str


class Study:
    def __init__(self, storage: RDBStorage, key: str, path: Path) -> None:
        self._storage = storage
        self._path = path
        self._optuna = optuna.load_study(study_name=key, storage=storage)
        self._id = storage.get_study_id_from_name(key)

    @cached_property
    def info(self) -> StudyInfo:
        with _translate_errors(self._path):
            content = self._optuna.user_attrs["info"]
            if (
                content.get("format", FORMAT_VERSION) > FORMAT_VERSION
            ):  # not damage: `parse` asks for an upgrade
                return parse_document(StudyInfo, content, f"A study in {self._path}")
            return StudyInfo.model_validate(content)

    @cached_property
    def trials(self) -> list[Trial]:
        with _translate_errors(self._path):
            stored = self._optuna.get_trials(deepcopy=False)
            return [Trial.model_validate(trial.user_attrs["trial"]) for trial in stored]

    def count_trials(self) -> int:
        """The number of trials, without reading them."""
        if "trials" in vars(self):
            return len(self.trials)
        with _translate_errors(self._path):
            return self._storage.get_n_trials(self._id)

    def add_trial(self, trial: Trial, distributions: dict[str, BaseDistribution]) -> None:
        trials, stored = self.trials, trial.to_optuna_trial(distributions)
        stored.user_attrs = {"trial": trial.model_dump(mode="json")}
        with _translate_errors(self._path):
            self._optuna.add_trial(stored)
        trials.append(trial)


class StudyStore:
    """All the studies of one task."""

    def __init__(self, directory: Path) -> None:
        self.path = directory / "studies.db"
        self._is_validated = False

    @cached_property
    def _storage(self) -> RDBStorage:
        if not self.path.exists():
            with write_atomically(self.path) as temporary_path:
                _connect(temporary_path, create_tables=True)
        # Checked before Optuna opens it, which can write to the file.
        with closing(sqlite3.connect(self.path, timeout=60)) as connection:
            [integrity] = connection.execute("PRAGMA quick_check(1)").fetchone()
            if integrity != "ok":
                raise sqlite3.DatabaseError(integrity)
            if not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                raise sqlite3.DatabaseError("the file is empty")
        return _connect(self.path)

    def list_studies(self) -> list[Study]:
        if not self.path.exists():
            return []
        with _translate_errors(self.path):
            studies = []
            for stored in self._storage.get_all_studies():
                study = Study(self._storage, stored.study_name, self.path)
                # A process that was killed in `open` leaves a study with no info and no trials.
                if "info" in stored.user_attrs or study.count_trials():
                    studies.append(study)
            return studies

    def find_study(self, key: str) -> Study | None:
        return next((study for study in self.list_studies() if study.info.key == key), None)

    def _validate_rows(self) -> None:
        """Decode every trial once, so that nothing is written to a damaged database."""
        if not self._is_validated:
            for study in self.list_studies():
                _ = study.info, study.trials
            self._is_validated = True

    def open_study(self, info: StudyInfo) -> Study:
        """Continue the study with this key. One in which every trial failed starts afresh."""
        self._validate_rows()
        study = self.find_study(info.key)
        if study and (not study.trials or any(t.run.state != "failed" for t in study.trials)):
            return study
        with _translate_errors(self.path):
            if study:
                optuna.delete_study(study_name=info.key, storage=self._storage)
            created = optuna.create_study(
                study_name=info.key,
                storage=self._storage,
                direction="maximize",
                load_if_exists=True,
            )
            created.set_user_attr("info", info.model_dump(mode="json"))
            return Study(self._storage, info.key, self.path)

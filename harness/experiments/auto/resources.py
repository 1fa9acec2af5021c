"""Obtains word vectors and encoders for `auto`, which goes on without the unavailable ones."""

from collections.abc import Callable, Iterable, Sequence
from importlib.util import find_spec

from harness.datasets.task_file import TaskFile
from harness.experiments.auto.clock import Countdown
from harness.experiments.auto.portfolio import Candidate, EncoderSize
from harness.models.transformer.pretrained import download_encoder
from harness.models.transformer.serialization import import_transformers
from harness.storage.downloads import DownloadUnavailableError, download_missing_files
from harness.storage.workspace import Workspace
from harness.text.embeddings import LEARNT, VectorsFile, find_vectors, list_vector_files
from harness.utils.console import print_message
from harness.utils.errors import HarnessError

_MIN_SECONDS_FOR_VECTORS = 300
"""Below this, vectors are not downloaded: parsing them would take much of the time."""


def obtain_vectors(
    task_file: TaskFile, is_english: bool, countdown: Countdown, workspace: Workspace
) -> VectorsFile | None:
    """Return the task's vectors, or other English ones on disk."""
    names = [name for name in task_file.spec.embeddings if name != LEARNT]
    for name in names:
        try:
            file = find_vectors(name, workspace)
            if file.download and not is_english:
                continue
            if file.download and countdown.remaining_seconds >= _MIN_SECONDS_FOR_VECTORS:
                with countdown.pause():
                    download_missing_files([file.download])
            if file.path.exists():
                return file
            print_skipped(f"the vectors {name}", "there is not enough time to load them")
        except DownloadUnavailableError:
            print_skipped(f"the vectors {name}", "they cannot be downloaded")
        except HarnessError as error:
            print_skipped(f"the vectors {name}", str(error))
    registered = list_vector_files(workspace).values() if is_english and names else []
    return next((file for file in registered if file.download and file.path.exists()), None)


class EncoderDownloader:
    """Plans sweeps with the encoders that are not excluded, as one is if its download fails."""

    def __init__(self, countdown: Countdown) -> None:
        self._countdown = countdown
        self._excluded_sources: set[str] = set()
        self._has_extra = find_spec("transformers") is not None
        if not self._has_extra:
            print_skipped("encoders", 'they need pip install ".[transformer]"')

    def exclude_source(self, source: str) -> None:
        self._excluded_sources.add(source)

    def filter_available(self, encoders: Iterable[EncoderSize]) -> list[EncoderSize]:
        return [x for x in encoders if self._has_extra and x.source not in self._excluded_sources]

    def obtain_plan(
        self,
        encoders: Sequence[EncoderSize],
        plan_sweeps: Callable[[Sequence[EncoderSize]], list[Candidate]],
    ) -> list[Candidate]:
        """Download the encoder that `plan_sweeps` chooses. If that fails, plan without it."""
        while candidates := plan_sweeps(self.filter_available(encoders)):
            source = str(candidates[0].options.encoder)
            import_transformers()
            try:
                with self._countdown.pause():
                    download_encoder(source)
                break
            except HarnessError as error:
                print_skipped(source, str(error))
                self.exclude_source(source)
        return candidates


def print_skipped(subject: str, cause: str) -> None:
    print_message(f"Skipping {subject}: {cause.splitlines()[0].rstrip('.')}.")

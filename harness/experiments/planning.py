"""Gives each selected system its search space or fixed configuration."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from harness.core.metrics import PROBABILITY_METRICS
from harness.core.space import Space, Value, get_defaults
from harness.datasets.task import Task
from harness.experiments.downloads import download_inputs
from harness.experiments.options import SweepOptions
from harness.experiments.selection import SystemSelection
from harness.experiments.variants import check_ablations, expand_variants
from harness.search.config import SearchConfig, Settings, check_setting_names
from harness.storage.workspace import Workspace
from harness.systems.preprocessing import PREPROCESSING_SPACE, add_preprocessing
from harness.systems.system import System
from harness.utils.errors import HarnessError
from harness.utils.serialization import read_toml


@dataclass(frozen=True)
class SweepPlan:
    """What to train for one task."""

    task: Task
    search_configs: dict[System, SearchConfig]
    """Without a search, each has a single configuration."""
    load_errors: dict[str, str]

    @property
    def systems(self) -> list[System]:
        return list(self.search_configs)

    def check_all_loaded(self) -> None:
        if self.load_errors:
            raise HarnessError("\n".join(self.load_errors.values()))


def resolve_systems(
    tasks: Sequence[str], options: SweepOptions, workspace: Workspace
) -> list[SweepPlan]:
    """Validate all names and settings, then download all that is missing, then load it."""
    selections = [SystemSelection.from_options(task, options, workspace) for task in tasks]
    space_file = read_toml(Path(options.space)) if options.space else {}
    settings = {**space_file, **(options.settings or {})}
    spaces = [space for selection in selections for space in selection.list_spaces()]
    settable_spaces = [add_preprocessing(space, PREPROCESSING_SPACE) for space in spaces]
    check_setting_names(settings, settable_spaces)
    check_ablations(options, settable_spaces)
    ablated = [{key: values[0]} for key, values in options.ablation_values.items()]
    for space, overrides in product(spaces, ablated or [{}]):
        _build_search_config(space, settings | overrides, options)
    task_files = [file for item in selections for file in item.level_files or [item.task_file]]
    downloads = [download for item in selections for download in item.list_downloads()]
    download_inputs(task_files, downloads, workspace)
    return [_build_plan(selection, settings, options, workspace) for selection in selections]


def _build_plan(
    selection: SystemSelection, settings: Settings, options: SweepOptions, workspace: Workspace
) -> SweepPlan:
    systems = selection.build_systems()
    # Learnt embeddings get the dimension of the vectors that they are compared with.
    dimensions = {system.vectors.vectors.width for system in systems if system.vectors}
    search_configs = {}
    for system in expand_variants(systems, options, workspace):
        architecture = system.architecture
        defaults: dict[str, Value] = {}
        if len(dimensions) == 1:
            defaults[architecture.dimension_parameter] = min(dimensions)
        if _needs_calibration(system.task):
            defaults[architecture.imbalance_parameter] = "none"
        ablation = system.variant.ablation
        ablated = {ablation.key: ablation.value} if ablation else {}
        search_configs[system] = _build_search_config(
            system.space, {**defaults, **settings, **ablated}, options
        )
    return SweepPlan(systems[0].task, search_configs, selection.load_errors)


def _needs_calibration(task: Task) -> bool:
    """Whether the probabilities themselves count, which class weights would distort."""
    return task.spec.task_type == "soft_label" or task.metric in PROBABILITY_METRICS


def _build_search_config(space: Space, settings: Settings, options: SweepOptions) -> SearchConfig:
    space = add_preprocessing(space, settings)
    if options.search:
        return SearchConfig.from_space(space, settings, options.sampler, options.prune)
    config = SearchConfig.from_space(space, {**get_defaults(space), **settings}, "grid", False)
    if config.size > 1:
        raise HarnessError("Give one value for each setting here. To try several, run a search.")
    return config

"""The options of a sweep, declared once for the Python API, the command line and validation.

The command line imports this module for `--help`, so it imports nothing slow.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from os import PathLike
from typing import Any, Literal

from harness.core.devices import DeviceOption
from harness.utils.names import format_setting

Names = str | Sequence[str]


_VARIANT_NAME = re.compile(r"(?!joint$)\w[\w.+-]{0,59}")


def _declare_option(default: Any, description: str, **details: Any) -> Any:
    """`details` may have a `minimum`, and the command line's `metavar` and `flag`."""
    return field(default=default, metadata={"description": description, **details})


@dataclass(frozen=True, kw_only=True)
class SweepOptions:
    arch: Names = _declare_option(
        (), "Architectures. Default: the paper's four and the baselines.", metavar="NAME"
    )
    embeddings: Names = _declare_option(
        (), "Word vectors, or learnt. Default: learnt and glove.", metavar="NAME|FILE"
    )
    pretrained: Names = _declare_option((), "Language models. Default: the latest.", metavar="NAME")
    encoder: Names = _declare_option(
        (), "Hugging Face encoders. Default: FacebookAI/roberta-base.", metavar="NAME|DIR"
    )
    joint: bool = _declare_option(False, "Train on all levels of the task's hierarchy.")
    settings: Mapping[str, Any] | None = _declare_option(
        None, "Fix a hyperparameter, or list its choices.", metavar="NAME=A,B", flag="--set"
    )
    space: str | PathLike | None = _declare_option(
        None, "A TOML file of hyperparameter values, choices and ranges.", metavar="FILE"
    )
    name: str | None = _declare_option(
        None, "Give each system a separate row, SYSTEM/NAME.", metavar="NAME"
    )
    ablate: Mapping[str, Any] | None = _declare_option(
        None, "A row for each value, compared with the first.", metavar="KEY=A,B"
    )
    extra_train: str | PathLike | Sequence[str | PathLike] = _declare_option(
        (), "Add a file's rows to the training data, in a separate row.", metavar="FILE"
    )
    sampler: Literal["tpe", "grid"] = _declare_option("tpe", "The search algorithm.")
    trials: int | None = _declare_option(
        None, "Total trials per system. Default: 20, or the whole grid.", minimum=1
    )
    seeds: int | None = _declare_option(
        None, "Final models per system. 0 only searches. Default: 5; transformer: 1.", minimum=0
    )
    folds: int | None = _declare_option(
        None, "Cross-validation folds. 0 skips it. Default: the other rows', or 5.", minimum=0
    )
    repeats: int = _declare_option(1, "Cross-validation repeats, each with new folds.", minimum=1)
    timeout: float | None = _declare_option(
        None, "Stop searching in time to finish within this.", metavar="SECONDS", minimum=1e-3
    )
    workers: int | None = _declare_option(
        None, "Concurrent jobs. Default: one per core, as memory allows.", minimum=1
    )
    cluster: str | None = _declare_option(
        None, "Train on this Dask scheduler's workers.", metavar="ADDRESS"
    )
    device: DeviceOption = _declare_option(
        "auto", "Where networks run. auto gives a GPU to encoders and language models."
    )
    search: bool = _declare_option(True, "Search. Without, train the defaults and fixed settings.")
    prune: bool = _declare_option(True, "Stop TPE's unpromising trials early.")
    test: bool = _declare_option(True, "Score on the test set.")
    replace: bool = _declare_option(False, "Delete these systems' other records.")
    dry_run: bool = _declare_option(False, "Only count the runs and estimate the time.")

    def __post_init__(self) -> None:
        for option in fields(self):
            value, minimum = getattr(self, option.name), option.metadata.get("minimum")
            if value is not None and minimum is not None and not value >= minimum:
                raise ValueError(f"{option.name}={value}: expected at least {minimum}")
        has_search_options = self.trials or self.timeout or self.sampler != "tpe" or not self.prune
        if not self.search and (has_search_options or self.seeds == 0):
            raise ValueError(
                "--no-search trains only seeds: remove --trials, --timeout, --sampler, "
                "--no-prune and --seeds 0"
            )
        if self.replace and self.seeds == 0:
            raise ValueError("--seeds 0 makes no record, so --replace has no effect")
        if self.folds == 1:
            raise ValueError("folds=1: expected 0, or at least 2")
        if (self.folds or self.repeats > 1) and self.seeds == 0:
            raise ValueError("--seeds 0 makes no record, so --folds and --repeats have no effect")
        if self.repeats > 1 and self.folds == 0:
            raise ValueError("--folds 0 skips cross-validation, so --repeats has no effect")
        self._check_variant_options()

    @property
    def ablation_values(self) -> dict[str, list[str]]:
        """For each ablated hyperparameter, its values as the command line spells them."""
        return {
            key: list(map(format_setting, _to_list(values)))
            for key, values in (self.ablate or {}).items()
        }

    @property
    def extra_train_paths(self) -> list[str | PathLike]:
        return _to_list(self.extra_train)

    def _check_variant_options(self) -> None:
        if self.name is not None and not _VARIANT_NAME.fullmatch(self.name):
            raise ValueError(
                f"name={self.name!r}: expected up to 60 letters, digits, '_', '.', '+' or '-', "
                "other than 'joint'"
            )
        for key, values in self.ablation_values.items():
            if key in (self.settings or {}):
                raise ValueError(f"--ablate and --set both give {key}: remove one")
            if not (values and all(values)):
                raise ValueError(f"--ablate {key} lacks a value: expected {key}=A,B")


def _to_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]

"""A variant of a system, which has its own name, studies, models and leaderboard row."""

from pathlib import PurePosixPath

from harness.datasets.extra_data import ExtraDataReference
from harness.utils.serialization import StrictModel


class Ablation(StrictModel, frozen=True):
    """One value of an ablated hyperparameter. Values are stored as the user wrote them."""

    key: str
    value: str
    baseline: str | None = None
    """The ablation's first value. None if `value` was its only one."""

    @property
    def label(self) -> str:
        return f"{self.key}={self.value}"


class Variant(StrictModel, frozen=True):
    """What distinguishes a system from the plain one. With no field set, it is the plain one."""

    name: str | None = None
    extra_data: ExtraDataReference | None = None
    ablation: Ablation | None = None

    @property
    def label(self) -> str:
        """The end of the system's name. Empty for the plain system."""
        name = self.name
        if self.extra_data and not name:
            name = "extra=" + "+".join(PurePosixPath(file).stem for file in self.extra_data.files)
        return "/".join(filter(None, [name, self.ablation.label if self.ablation else None]))

    @property
    def baseline(self) -> "Variant":
        """The variant that it is compared with. An ablation's first value is its own baseline."""
        if self.ablation is None:
            return PLAIN
        first_value = self.ablation.baseline
        ablation = self.ablation.model_copy(update={"value": first_value}) if first_value else None
        return self.model_copy(update={"ablation": ablation})


PLAIN = Variant()

"""The part of a record that says what a system is."""

from functools import lru_cache
from typing import Any

from harness.datasets.task import Task
from harness.results.records import VectorsSummary
from harness.systems.system import System
from harness.text.vectors import Vectors
from harness.utils.versions import get_library_versions


def describe_system(system: System, name: str) -> dict[str, Any]:
    """The fields of a record that say what the system is."""
    return {
        "system": name,
        "arch": system.plugin.name,
        "embeddings": system.embeddings,
        "vectors": summarize_vectors(system),
        "pretrained": system.pretrained and system.pretrained.without_local_path(),
        "joint": system.hierarchy is not None,
        "hierarchy": system.hierarchy.fingerprint if system.hierarchy else None,
        "code": None if system.plugin.target else system.plugin.fingerprint,
        "variant": system.variant,
        "tokenizer_version": system.tokenizer_version,
        "data": system.task.fingerprint,
        "versions": get_library_versions(),
    }


def summarize_vectors(system: System) -> VectorsSummary | None:
    resource = system.vectors
    if resource is None:
        return None
    return VectorsSummary(
        title=resource.title,
        checksum=resource.key,
        width=resource.vectors.width,
        coverage=_compute_coverage(resource.vectors, system.task),
        argument=resource.reference.without_local_path().argument,
    )


@lru_cache(maxsize=8)
def _compute_coverage(vectors: Vectors, task: Task) -> float:
    return round(vectors.compute_coverage(task.train.texts), 4)

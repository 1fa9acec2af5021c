"""Stores estimators with skops, which loads only the types that it is told to trust."""

import json
from collections.abc import Collection
from io import BytesIO
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import skops.io

from harness.utils.errors import HarnessError, format_truncated_list

_FITTED_TYPES = (
    "scipy.sparse._csr.csr_array",
    "scipy.sparse._csr.csr_matrix",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.calibration._TemperatureScaling",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.metrics._dist_metrics.EuclideanDistance64",
    "sklearn.metrics._scorer._PassthroughScorer",
    "sklearn.model_selection._split.StratifiedKFold",
    "sklearn.multiclass._ConstantPredictor",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
    "sklearn.tree._tree.Tree",
    "sklearn.utils._bunch.Bunch",
)
"""What fitting adds to common estimators, beyond the types that skops trusts by default."""
_SCHEMA_FILE = "schema.json"


def dump_objects(objects: Any) -> bytes:
    return skops.io.dumps(objects, compression=ZIP_DEFLATED)


def load_objects(archive: bytes, trusted_types: Collection[str]) -> Any:
    return skops.io.loads(archive, trusted=check_trusted(archive, trusted_types))


def list_types(estimator: Any) -> list[str]:
    """Return the classes and functions in `estimator` that skops does not trust by default."""
    return skops.io.get_untrusted_types(data=dump_objects(estimator))


def check_serializable(estimator: Any) -> None:
    """skops stores a function as its name, so one without an importable name cannot be loaded."""
    archive = dump_objects(estimator)
    try:
        skops.io.loads(archive, trusted=skops.io.get_untrusted_types(data=archive))
    except AttributeError as error:
        raise HarnessError(
            f"The estimator cannot be saved, because it uses {error.name}, which has no top-level "
            "name. Define each of its functions and classes at the top level, and use no lambda."
        ) from None


def check_trusted(archive: bytes, trusted_types: Collection[str]) -> list[str]:
    """Return the types in `archive` that need trust, or raise if one is not in `trusted_types`."""
    types = skops.io.get_untrusted_types(data=archive)
    if untrusted := sorted(set(types) - {*_FITTED_TYPES, *trusted_types}):
        raise HarnessError(
            f"The fitted estimator contains untrusted types: {format_truncated_list(untrusted)}. "
            "If you trust them, list these names in the architecture's `trusted_types`."
        )
    return types


def rename_module(archive: bytes, old_name: str, new_name: str) -> bytes:
    """A workspace plugin's module has another name after any edit, even that of a comment."""
    if old_name == new_name:
        return archive

    def rename_node(node: dict[str, Any]) -> dict[str, Any]:
        keys = (key for key in ("__module__", "module_path") if node.get(key) == old_name)
        return node | dict.fromkeys(keys, new_name)

    buffer = BytesIO()
    with ZipFile(BytesIO(archive)) as source, ZipFile(buffer, "w") as copy:
        for name in set(source.namelist()) - {_SCHEMA_FILE}:
            copy.writestr(name, source.read(name))
        schema = json.loads(source.read(_SCHEMA_FILE), object_hook=rename_node)
        copy.writestr(_SCHEMA_FILE, json.dumps(schema))
    return buffer.getvalue()

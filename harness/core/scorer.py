"""A task's own metric: a Python function, such as the organisers' scorer."""

import ast
import inspect
import math
from collections.abc import Callable
from functools import cache

from harness.core.metrics import LOSS_PREFIX, SCORER_PREFIX, Array
from harness.utils.errors import HarnessError
from harness.utils.files import hash_json
from harness.utils.modules import execute_source
from harness.utils.serialization import StrictModel


class ScorerError(HarnessError):
    """The task's scorer raised, or has no value for these labels."""


class Scorer(StrictModel, frozen=True):
    """A snapshot of the function's file, which workers receive in place of a path."""

    file_name: str
    source: str
    function: str
    lower_is_better: bool

    @property
    def metric(self) -> str:
        """The metric's name. It has a hash of the code, since an edit makes another metric."""
        prefix = LOSS_PREFIX if self.lower_is_better else SCORER_PREFIX
        return f"{prefix}{self.function}@{_hash_code(self.source)}"

    def compute_score(
        self, gold: Array, predicted: Array, **optional: Callable[[], object]
    ) -> float:
        """Call the function. Of the `optional` arguments, only those that it declares are built."""
        try:
            function, parameters = _load_function(self)
            arguments = {name: build() for name, build in optional.items() if name in parameters}
            score = float(function(gold, predicted, **arguments))
        except (Exception, SystemExit) as error:
            raise ScorerError(
                f"The scorer {self.file_name}:{self.function} failed: {type(error).__name__}: "
                f"{error}. It must take (gold, predicted) and return one number."
            ) from error
        if not math.isfinite(score):
            raise ScorerError(
                f"The scorer {self.file_name}:{self.function} returned {score}: expected a finite "
                "number, also if a class is absent from the labels or the predictions."
            )
        return score


@cache
def _load_function(scorer: Scorer) -> tuple[Callable[..., float], frozenset[str]]:
    """Return the function, and the names of its parameters."""
    function = getattr(execute_source(scorer.source.encode(), scorer.file_name), scorer.function)
    return function, frozenset(inspect.signature(function).parameters)


@cache
def _hash_code(source: str) -> str:
    """Comments and formatting do not count."""
    try:
        return hash_json(ast.unparse(ast.parse(source)))[:8]
    except SyntaxError as error:
        raise HarnessError(f"The task's scorer is not valid Python: {error}.") from None

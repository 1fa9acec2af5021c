import numpy as np
import pytest

from harness.core.run import RunResult
from harness.search.importance import compute_parameter_importance
from harness.search.study import Trial


@pytest.mark.parametrize("decisive_parameter", ["frozen", "lr"])
def test_the_parameter_that_determines_the_score_is_most_important(decisive_parameter):
    generator = np.random.default_rng(0)
    trials = []
    for _ in range(20):
        samples = dict(zip(["frozen", "lr", "dropout"], generator.random(3).tolist(), strict=True))
        config = {"frozen": samples["frozen"] > 0.5, "lr": 1e-4 ** -samples["lr"], "patience": 3}
        run = RunResult(
            state="complete", score=samples[decisive_parameter] + 0.1 * generator.normal()
        )
        trials.append(Trial(config=config | {"dropout": samples["dropout"]}, seed=0, run=run))
    importances = compute_parameter_importance(trials)
    assert importances[decisive_parameter] > 0.6 and "patience" not in importances
    assert compute_parameter_importance(trials[:9]) == {}

"""Hyperparameter importance in a search."""

import numpy as np

from harness.search.study import Trial

MIN_TRIALS = 10


def compute_parameter_importance(trials: list[Trial]) -> dict[str, float]:
    """Each varied parameter's fraction of the variance that a forest can explain in the scores.

    Optuna's PED-ANOVA is not used: on a few dozen trials it credits continuous parameters even
    where only a categorical one matters.
    """
    scored = [trial for trial in trials if trial.run.score is not None]
    if len(scored) < MIN_TRIALS:
        return {}
    # Ranks put logarithmic, linear and categorical values on one scale.
    ranks = {
        name: np.unique([trial.config[name] for trial in scored], return_inverse=True)[1]
        for name in scored[0].config
    }
    varied = {name: column for name, column in ranks.items() if column.any()}
    if len(varied) < 2:
        return {}
    from sklearn.ensemble import ExtraTreesRegressor  # slow to import

    forest = ExtraTreesRegressor(100, min_samples_leaf=2, random_state=0)
    forest.fit(np.column_stack(list(varied.values())), [trial.run.score for trial in scored])
    return dict(zip(varied, forest.feature_importances_.round(3).tolist(), strict=True))

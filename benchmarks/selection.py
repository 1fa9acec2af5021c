"""Whether choosing by cross-validation or by validation finds the better system on test.

It reads the workspace's records and trains nothing. Baselines that ignore the texts are left out,
as every method ranks them last.
"""

from itertools import combinations

import numpy as np

from harness import Workspace
from harness.core.metrics import get_sign
from harness.results.leaderboard import read_leaderboards


def main() -> None:
    print(
        "| Task | Test score: chosen by CV | By validation | Pairs | CV right | Validation right |"
    )
    print("|---|---|---|---|---|---|")
    for leaderboard in read_leaderboards(Workspace()):
        metric = leaderboard.task.metric
        rows = [r for r in leaderboard.rows if r.cv and r.test and r.record.arch != "majority"]
        if len(rows) < 2:
            continue
        scores = np.array([[r.cv[metric], r.validation[metric], r.test[metric]] for r in rows])
        by_cv, by_validation, _ = scores[(get_sign(metric) * scores).argmax(axis=0), 2]
        signs = np.sign([first - second for first, second in combinations(scores, 2)])
        cv_count, validation_count, pair_count = (signs == signs[:, 2:]).sum(axis=0)
        print(
            f"| {leaderboard.task.name} | {by_cv:.3f} | {by_validation:.3f} | {pair_count} | "
            f"{cv_count} | {validation_count} |"
        )


if __name__ == "__main__":
    main()

import pytest

import harness
from harness.results.comparisons import ONE_SEED, UNEQUAL_BUDGETS


@pytest.mark.parametrize("on", ["test", "validation"])
def test_one_seed_gets_a_verdict_about_its_model(sweep, workspace_root, on):
    sweep(arch=["counting", "majority"], seeds=1)
    result = harness.compare("toy", "majority", "counting", on=on, workspace=workspace_root)
    assert (result["verdict"], result["reason"]) == ("worse", ONE_SEED)


def test_variant_has_one_verdict_in_the_table_and_in_compare(
    sweep, workspace_root, reviews, write_table
):
    flipped = [(text, {"good": "bad", "bad": "good"}[label]) for _, text, label in reviews(900, 2)]
    path = write_table(workspace_root / "more.csv", [("text", "label"), *flipped])
    sweep(folds=5)
    row = sweep(extra_train=path, trials=2, folds=5).set_index("system").loc["counting/extra=more"]
    result = harness.compare("toy", row.name, "counting", on="cv", workspace=workspace_root)
    assert (row.variant_verdict, row.variant_p) == (result["verdict"], result["p"])
    assert (result["verdict"], result["reason"]) == ("worse", UNEQUAL_BUDGETS)
    assert f"worse ({UNEQUAL_BUDGETS})" in (workspace_root / "results/toy/README.md").read_text()

def read_recommended(client, run):
    """Return the names of the recommended runs, and the systems of the recommended models."""
    search = [run.info.experiment_id], "tags.recommended = 'true'"
    runs, models = client.search_runs(*search), client.search_logged_models(*search)
    return [run.info.run_name for run in runs], [model.tags["system"] for model in models]


def test_recommendation_moves_to_the_selected_row(workspace_root, sweep, mlflow_runs):
    options = {"search": False, "trials": None, "seeds": 1}
    sweep(arch="majority", **options)
    client, [run], _ = mlflow_runs(workspace_root)
    assert read_recommended(client, run) == (["majority"], ["majority"])
    sweep(**options)
    assert read_recommended(client, run) == (["counting"], ["counting"])

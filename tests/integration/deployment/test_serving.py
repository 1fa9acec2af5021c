import json
import os
import subprocess
import sys
import venv
from importlib.metadata import distribution

import pandas as pd
import pytest
import requests

import harness

TEXTS = ["lovely tea", "NA", "2019", "", 'a "quoted",\nline']


def create_environment(directory, model):
    """Install the model's requirements with pip, into an environment that has nothing else.

    The pinned distributions are linked from this environment instead of being downloaded. pip
    has no index, so it fails unless they and the bundled wheel satisfy every requirement.
    """
    venv.create(directory, symlinks=True)
    site_packages = next(directory.glob("lib/*/site-packages"))
    for pin in (model / "constraints.txt").read_text().split():
        installed = distribution(pin.partition("==")[0])
        for name in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
            if not (site_packages / name).is_symlink():
                (site_packages / name).symlink_to(installed.locate_file(name))
    python = directory / "bin" / "python"
    (directory / "bin" / "uvicorn").write_text(f'#!/bin/sh\nexec "{python}" -m uvicorn "$@"\n')
    (directory / "bin" / "uvicorn").chmod(0o755)
    find_harness = [python, "-c", "import harness"]
    assert subprocess.run(find_harness, cwd=directory, capture_output=True).returncode == 1
    # As in MLflow's Dockerfile, pip runs outside the model's directory.
    install = ["install", "--no-index", "--no-compile", "-r", model / "requirements.txt"]
    pip = [sys.executable, "-m", "pip", "--python", python]
    subprocess.run([*pip, *install], cwd=directory, check=True)
    return python


def test_model_is_served_over_http_from_a_fresh_environment(
    exported, classifier, service, free_port, tmp_path
):
    python = create_environment(tmp_path / "environment", exported)
    port = free_port()
    options = ["-m", exported.as_uri(), "--env-manager", "local", "--port", port]
    path = {"PATH": f"{python.parent}{os.pathsep}{os.defpath}"}
    service("mlflow", "models", "serve", *options, port=port, env=path, python=python)
    url = f"http://127.0.0.1:{port}/invocations"

    def send_csv(text):
        return requests.post(url, text.encode(), headers={"Content-Type": "text/csv"}, timeout=60)

    def send_json(**body):
        return requests.post(url, json=body, timeout=60)

    expected = classifier.predict(TEXTS)
    assert expected.p_good.nunique() > 3  # `NA`, `2019` and the empty text are distinguishable
    table = pd.DataFrame({"key": range(len(TEXTS)), "tweet": TEXTS})
    for response in (
        send_csv(table.to_csv(index=False)),
        send_csv('tweet\nlovely tea\nNA\n2019\n\n"a ""quoted"",\nline"\n'),
        send_json(inputs=TEXTS),
        send_json(inputs={"text": TEXTS}),
        send_json(instances=table.to_dict("records")),
        send_json(dataframe_records=table.to_dict("records")),
        send_json(dataframe_split=table.to_dict("split")),
    ):
        assert response.status_code == 200, response.text
        predictions = pd.DataFrame(response.json()["predictions"])
        assert predictions.label.tolist() == expected.label.tolist()
        assert predictions.p_good.tolist() == pytest.approx(expected.p_good.tolist())
    assert send_csv("tweet\n2019\n").json()["predictions"][0]["p_good"] == pytest.approx(
        expected.p_good[2]
    )

    for response, message in (
        (send_csv("key,body\n1,a\n"), "name it 'tweet' or 'text'"),
        (send_csv("tweet\na,b\n"), "Invalid CSV"),
        (send_json(inputs=[None]), "must be a string"),
        (send_json(inputs={"key": "a"}), "name it 'tweet' or 'text'"),
        (send_json(inputs=[{"id": "a"}]), "name it 'tweet' or 'text'"),
        (send_json(dataframe_split={"rows": [["a"]]}), "Invalid dataframe_split"),
    ):
        assert response.status_code == 400
        assert message in response.json()["message"]


@pytest.fixture(scope="module")
def send_pairs(pair_export):
    """Passes a JSON body to the scoring server's request handler, and returns the predictions."""
    from mlflow import pyfunc
    from mlflow.pyfunc import scoring_server

    model = pyfunc.load_model(str(pair_export))

    def send_body(body):
        schema = model.metadata.get_input_schema()
        result = scoring_server.invocations(json.dumps(body), "application/json", model, schema)
        return pd.DataFrame(json.loads(result.response)["predictions"])

    return send_body


@pytest.mark.parametrize(
    "body",
    [
        {"inputs": [["lovely tea", "awful soup"]]},
        {"inputs": {"claim": "awful soup", "premise": "lovely tea"}},
        {"inputs": [{"second": "awful soup", "first": "lovely tea"}]},
        {"instances": [{"id": "a", "second": "awful soup", "first": "lovely tea"}]},
        {"dataframe_split": {"data": [["lovely tea", "awful soup"]]}},
    ],
)
def test_pair_is_read_by_its_column_names(body, send_pairs, pair_export):
    pairs = [("lovely tea", "awful soup"), ("awful soup", "lovely tea")]
    expected, swapped = harness.load(pair_export).predict(pairs).p_good
    assert send_pairs(body).p_good.item() == pytest.approx(expected) != pytest.approx(swapped)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"id": "a", "first": "tea"}, "among: id, first"),
        ([{"id": "a", "premise": "tea"}], "among: id, premise"),
        ([{"claim": "soup", "premis": "tea"}], "Name them \\('premise', 'claim'\\)"),
        ([{"premise": "tea", "claim": "soup"}, {"premis": "tea", "claim": "soup"}], "index 1"),
        ([{"premise": "tea", "claim": "soup"}, "tea"], "rows of two strings"),
        ({"premise": ["tea", "cake"], "claim": ["soup"]}, "have 2 and 1 texts"),
    ],
)
def test_pair_without_both_columns_gets_status_400(inputs, message, send_pairs):
    from mlflow import MlflowException

    with pytest.raises(MlflowException, match=message) as error:
        send_pairs({"inputs": inputs})
    assert error.value.get_http_status_code() == 400

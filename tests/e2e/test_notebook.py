"""Runs docs/notebook.ipynb in a Jupyter kernel."""

import json
import os
import re
import shutil
import subprocess
import sys
from copy import deepcopy
from pathlib import Path

import nbformat
from nbclient import NotebookClient

NOTEBOOK = Path(__file__).parents[2] / "docs" / "notebook.ipynb"
PREDICT = "print(model.predict(['lovely scones 42', 'cold tea again']).to_json())"


def list_results(cells):
    outputs = (output for cell in cells for output in cell.outputs)
    return [output.data["text/plain"] for output in outputs if "data" in output]


def read_stream(cells, name):
    return "".join(item.text for cell in cells for item in cell.outputs if item.get("name") == name)


def test_the_notebook_is_committed_without_outputs():
    cells = nbformat.read(NOTEBOOK, 4).cells
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in cells)


def test_the_notebook_repeats_and_exports_a_standalone_model(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    workspace = tmp_path / "workspace"
    workspace.mkdir()
    notebook = nbformat.read(NOTEBOOK, 4)
    first = [cell for cell in notebook.cells if cell.cell_type == "code"]
    first.append(nbformat.v4.new_code_cell(PREDICT))
    second = deepcopy(first)
    notebook.cells = first + second
    NotebookClient(notebook, timeout=600, startup_timeout=300).execute(cwd=workspace)

    assert {"'better'", "Classifier(system='word-svm'"} <= {
        result.partition(",")[0] for result in list_results(first)
    }
    assert list_results(second) == list_results(first)
    assert "word-svm trial 3/3" in read_stream(first, "stderr")
    assert not re.search(r"^Warning|\x1b", read_stream(first + second, "stderr"), re.MULTILINE)
    assert "word-svm trial" not in read_stream(second, "stderr")

    export = shutil.move(workspace / "review-model", tmp_path / "deployed")
    shutil.rmtree(workspace)
    program = f"import harness; model = harness.load({str(export)!r}); {PREDICT}"
    output = subprocess.check_output([sys.executable, "-P", "-c", program], cwd=tmp_path)
    assert json.loads(output) == json.loads(read_stream(first[-1:], "stdout"))

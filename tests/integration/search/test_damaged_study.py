import gc
import shutil
import sqlite3
from contextlib import closing

import psutil
import pytest

import harness
from harness.search.study import StudyStore

OPTIONS = {"arch": "counting", "trials": 2, "seeds": 1, "workers": 1}
DATABASE = ".harness/tasks/toy/studies.db"
FILE_CORRUPTIONS = {
    "garbage": lambda content: b"garbage" * 1000,
    "truncated": lambda content: content[: len(content) // 2],
    "empty": lambda content: b"",
    "zeroed page": lambda content: content[:8192] + bytes(4096) + content[12288:],
}
ROW_CORRUPTIONS = {
    "trial json": "UPDATE trial_user_attributes SET value_json = '{'",
    "trial fields": "UPDATE trial_user_attributes SET value_json = '{}'",
    "trial encoding": "UPDATE trial_user_attributes SET value_json = CAST(x'ff' AS TEXT)",
    "missing trial": "DELETE FROM trial_user_attributes",
    "trial state": "UPDATE trials SET state = 'x'",
    "info fields": "UPDATE study_user_attributes SET value_json = '{}'",
    "missing info": "DELETE FROM study_user_attributes",
    "missing table": "DROP TABLE trial_params",
}


@pytest.fixture(scope="module")
def template(new_workspace):
    workspace = new_workspace()
    harness.sweep("toy", **OPTIONS, workspace=workspace)
    return workspace


@pytest.fixture
def workspace(template, tmp_path):
    return shutil.copytree(template, tmp_path / "workspace")


def execute_sql(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement)


@pytest.mark.parametrize("corruption", [*FILE_CORRUPTIONS, *ROW_CORRUPTIONS])
def test_corruption_is_reported_and_the_file_is_unchanged(workspace, corruption):
    path = workspace / DATABASE
    if corruption in FILE_CORRUPTIONS:
        path.write_bytes(FILE_CORRUPTIONS[corruption](path.read_bytes()))
    else:
        execute_sql(path, ROW_CORRUPTIONS[corruption])
    content = path.read_bytes()
    commands = [(harness.runs, {}), (harness.sweep, OPTIONS), (harness.train, {"arch": "counting"})]
    for command, options in commands:
        with pytest.raises(harness.HarnessError, match="rename it") as error:
            command("toy", **options, workspace=workspace)
        assert f"{path} is damaged" in str(error.value)
    assert path.read_bytes() == content


def test_renaming_the_file_lets_the_sweep_repeat_its_trials(workspace):
    expected = harness.leaderboard(workspace=workspace).test_f1.tolist()
    path = workspace / DATABASE
    path.write_bytes(b"garbage" * 1000)
    path.rename(f"{path}.damaged")
    assert harness.sweep("toy", **OPTIONS, workspace=workspace).test_f1.tolist() == expected
    assert len(harness.runs("toy", workspace=workspace)) == 2


def test_a_newer_format_is_not_reported_as_corruption(workspace):
    statement = "UPDATE study_user_attributes SET value_json = json_set(value_json, '$.format', 99)"
    execute_sql(workspace / DATABASE, statement)
    with pytest.raises(harness.HarnessError, match=r"format 99.*Upgrade"):
        harness.runs("toy", workspace=workspace)


def test_the_database_is_closed_between_transactions(workspace, tmp_path):
    [study] = StudyStore((workspace / DATABASE).parent).list_studies()
    gc.disable()
    try:
        created = StudyStore(tmp_path / "new").open_study(study.info)
        assert (created.count_trials(), len(study.trials)) == (0, 2)
        assert [file for file in psutil.Process().open_files() if str(tmp_path) in file.path] == []
    finally:
        gc.enable()

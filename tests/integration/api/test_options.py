"""No option is discarded: it takes effect, or the command is refused."""

import click
import pytest
from click.testing import CliRunner

import harness
from harness import HarnessError, Workspace
from harness.cli import main
from harness.experiments.options import SweepOptions
from harness.experiments.selection import SystemSelection


def iterate_options(command=main, path=()):
    for option in command.params:
        if isinstance(option, click.Option):
            yield pytest.param(path, command, option, id=" ".join([*path, option.opts[0]]))
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from iterate_options(subcommand, (*path, name))


@pytest.fixture
def invoke(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(main, list(map(str, arguments)))


@pytest.mark.parametrize(("path", "command", "option"), list(iterate_options()))
def test_repeated_option_accumulates_or_is_refused(invoke, path, command, option):
    flag = option.opts[0]
    if option.multiple:
        first, second = ("a=1", "b=2") if "=" in (option.metavar or "") else ("1", "2")
        context = command.make_context("", [flag, first, flag, second], resilient_parsing=True)
        assert len(context.params[option.name]) == 2
    else:
        arguments = [flag, *(option.secondary_opts or [flag])]
        result = invoke(*path, *(arguments if option.is_flag else [flag, "1", flag, "2"]))
        assert result.exit_code == 2
        assert f"Error: {flag}" in result.stderr and "more than once" in result.stderr


@pytest.mark.parametrize("command", [["list", "tasks"], ["task", "show", "demo"]])
@pytest.mark.parametrize("flag", ["--workspace", "--data-dir"])
def test_shared_option_before_and_after_the_command_is_refused(invoke, command, flag):
    result = invoke(flag, "first", *command, f"{flag}=second")
    assert result.exit_code == 2 and f"{flag} was given more than once" in result.stderr


def test_value_that_equals_a_flag_is_not_a_repetition():
    context = main.commands["score"].make_context("", ["--task", "t", "--name", "--task", "a.csv"])
    assert context.params["name"] == "--task"


def test_empty_value_does_not_select_the_default(invoke):
    result = invoke("submit", "--task", "demo", "--out", "run.csv", "--system", "")
    assert result.exit_code == 2 and "--system was given an empty value" in result.stderr


def test_repeated_sizes_are_concatenated():
    arguments = ["--task", "demo", "--sizes", "10,20", "--sizes", "30"]
    assert main.commands["curve"].make_context("", arguments).params["sizes"] == [10, 20, 30]


def test_leaderboard_refuses_two_output_formats(invoke):
    result = invoke("leaderboard", "--format", "csv", "--json")
    assert result.exit_code == 2 and "--format and --json" in result.stderr


@pytest.mark.parametrize(
    ("option", "value"),
    [("embeddings", "demo"), ("pretrained", "model"), ("encoder", "model"), ("joint", True)],
)
def test_option_that_no_selected_architecture_supports_is_refused(tmp_path, option, value):
    with pytest.raises(HarnessError, match=rf"--{option} applies to none .* \(majority\)"):
        harness.train("demo", "majority", workspace=tmp_path, **{option: value})


def test_embeddings_apply_if_one_selected_architecture_supports_them(tmp_path):
    request = SweepOptions(arch=["majority", "bilstm"], embeddings="demo")
    selection = SystemSelection.from_options("demo", request, Workspace(tmp_path))
    assert [system.name for system in selection.build_systems()] == ["majority", "bilstm/demo"]


def test_learnt_embeddings_are_accepted_for_any_architecture(tmp_path):
    request = SweepOptions(arch="majority", embeddings="learnt")
    assert SystemSelection.from_options("demo", request, Workspace(tmp_path)).sources == {}


@pytest.mark.parametrize(("arch", "expected"), [(["broken", "majority"], ["broken"]), ([], [])])
def test_load_errors_lists_the_architectures_requested_by_name(workspace_root, arch, expected):
    (workspace_root / "architectures" / "broken.py").write_text("import not_installed")
    errors = SystemSelection.from_options(
        "toy", SweepOptions(arch=arch), Workspace(workspace_root)
    ).load_errors
    assert list(errors) == expected
    assert all("not_installed" in message for message in errors.values())


@pytest.mark.parametrize(
    ("name", "content", "arguments", "expected"),
    [
        ("new.txt", "lovely tea\n", ["--id", "id"], "has no id column 'id'"),
        ("new.txt", "lovely tea\n", ["--quoting"], "quoting=True does not apply"),
        ("new.csv", "id,text\n1,tea\n", ["--sheet", "one"], "sheet='one' does not apply"),
        ("new.jsonl", '{"text": "tea"}\n', ["--no-header"], "header=False does not apply"),
    ],
)
def test_predict_refuses_an_option_that_does_not_apply_to_the_file(
    invoke, swept_once, tmp_path, name, content, arguments, expected
):
    (tmp_path / name).write_text(content)
    result = invoke("predict", "--workspace", swept_once, "--task", "toy", name, *arguments)
    assert result.exit_code == 2 and expected in " ".join(result.stderr.split())


def test_predict_accepts_options_that_apply_to_the_file(invoke, swept_once, tmp_path):
    (tmp_path / "new.csv").write_text("id\ttext\na\tlovely\n")
    layout = ["--delimiter", "tab", "--encoding", "UTF8", "--header", "--no-quoting"]
    result = invoke("predict", "--workspace", swept_once, "--task", "toy", "new.csv", *layout)
    assert result.stdout.splitlines()[1].startswith("a,good,")

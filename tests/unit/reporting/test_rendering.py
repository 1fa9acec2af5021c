import csv
import io
import re

import pytest
from markdown_it import MarkdownIt

from harness.reporting.columns import DETAIL_COLUMNS
from harness.reporting.exports import render_csv
from harness.reporting.overview_page import render_overview_page
from harness.reporting.task_page import render_task_page

PAGE_RENDERERS = [lambda leaderboard: render_overview_page([leaderboard]), render_task_page]


@pytest.mark.parametrize("render_page", PAGE_RENDERERS, ids=["overview", "task"])
def test_markdown_escapes_user_text(markup_leaderboard, render_page):
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    page = render_page(markup_leaderboard)
    cells = [token.children for token in parser.parse(page) if token.type == "inline"]
    assert [("text", markup_leaderboard.task.title)] in [
        [(part.type, part.content) for part in cell] for cell in cells
    ]
    assert "<script>" not in parser.render(page)


def test_csv_escapes_formulas(markup_leaderboard):
    rows = csv.DictReader(io.StringIO(render_csv([markup_leaderboard])))
    assert next(rows)["system"] == f"'{markup_leaderboard.task.title}"


def test_superseded_test_score_stays_on_the_page(build_record, build_leaderboard):
    leaderboard = build_leaderboard(
        build_record("cnn", 190, trials=20), build_record("cnn", 150, trials=30)
    )
    ranking, superseded = render_task_page(leaderboard).split("Smaller or earlier sweeps")
    assert "| cnn | 0.750 | 0.750 | 0.750 ± 0.000 |" in ranking
    assert "| 0.950 ± 0.000 |" in superseded


@pytest.mark.parametrize("trials", [None, 0], ids=["format 2", "format 1"])
def test_row_with_fixed_settings_is_marked(build_record, build_leaderboard, trials):
    page = render_task_page(build_leaderboard(build_record("cnn", trials=trials)))
    assert "| cnn (fixed settings) |" in page


def test_curve_reports_per_class_precision_and_recall(build_record, build_leaderboard):
    page = render_task_page(build_leaderboard(build_record("ulmfit", size=100)))
    assert "| precision of b | recall of b |" in page
    assert "| ulmfit | 100 | 5 |" + " 0.750 |" * 6 + "\n" in page


def test_overview_gives_the_recommended_system_and_the_pooled_effect(compared_leaderboard):
    header, _, row = render_overview_page([compared_leaderboard]).splitlines()[2:5]
    assert header.endswith("| CV accuracy | Test accuracy | Place | Pooled CV effect of glove |")
    assert row == "| T | cnn/glove | 0.810 | 0.750 | 4 of 5 | +0.040 (+0.021 to +0.059) |"


def test_overview_names_each_metric_when_tasks_differ(build_record, build_leaderboard):
    record = build_record("cnn", 160, validation=170)
    leaderboards = [build_leaderboard(record), build_leaderboard(record, name="U", metric="kappa")]
    page = render_overview_page(leaderboards)
    assert "| Task | Recommended | Metric | Adjusted validation | Test | Place |" in page
    assert "| U | cnn | kappa | 0.700 | 0.600 |" in page


def test_selected_row_is_marked_whatever_its_test_rank(compared_leaderboard):
    rows = re.findall(r"^\| (\d.*?) \| (\S+)", render_overview_page([compared_leaderboard]), re.M)
    assert [(rank, system) for rank, system in rows if "★" in rank] == [("2 ★", "cnn/glove")]


def test_contrast_shows_the_scores_that_its_difference_comes_from(compared_leaderboard):
    page = render_task_page(compared_leaderboard)
    assert "| CV | 0.770 | 0.810 | +0.040 |" in page.split("| cnn | glove |")[1].splitlines()[0]
    assert "| pooled over 1 | glove |" in page


@pytest.mark.parametrize(
    ("resource_bytes", "expected"),
    [({"k": 90_000_000}, {"a": "92.0", "both": "110.0"}), (None, {"a": "–", "both": "–"})],
    ids=["measured", "format 2"],
)
def test_a_size_includes_a_shared_encoder_once_or_is_unknown(
    build_record, build_leaderboard, resource_bytes, expected
):
    cost = {"texts_per_second": 1000, "model_bytes": 2_000_000, "resource_bytes": resource_bytes}
    encoder = {"name": "tiny", "key": "k", "source": "tiny"}
    members = [build_record(x, finalist=x, inference=cost, pretrained=encoder) for x in "ab"]
    both = build_record("both", seeds=1, members={x.system: x.model_key for x in members})
    rows = build_leaderboard(*members, both).rows
    sizes = {row.name: DETAIL_COLUMNS["size"].format_cell(row) for row in rows}
    assert sizes == expected | {"b": expected["a"]}


@pytest.mark.parametrize(
    ("is_measured", "seed_count", "expected"),
    [(True, 1, "| 200 | 10.0 |"), (True, 5, "| 1,000 | 2.0 |"), (False, 1, "| – | – |")],
    ids=["ensemble", "thresholds", "unmeasured member"],
)
def test_combined_model_costs_as_much_as_the_models_that_it_runs(
    build_record, build_leaderboard, is_measured, seed_count, expected
):
    cost = {"texts_per_second": 1000, "model_bytes": 2_000_000}
    member = build_record("cnn", finalist="f", inference=cost if is_measured else None)
    combined = build_record("combined", seeds=seed_count, members={"cnn": member.model_key})
    leaderboard = build_leaderboard(member, combined, build_record("other", inference=cost))
    lines = render_overview_page([leaderboard]).split("| Rank |")[1].splitlines()
    assert next(line for line in lines if "| combined |" in line).endswith(expected)

"""Browses `harness ui` in Chromium. The tests share one server and one browser."""

import os
import re
import shutil
from pathlib import Path

import pandas as pd
import psutil
import pytest
import requests
from playwright.sync_api import expect, sync_playwright

import harness
from harness.results.leaderboard import read_leaderboard

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
TIMEOUT_MILLISECONDS = 90_000

pytestmark = pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="needs Chromium")


@pytest.fixture(scope="module")
def workspace(swept_once, tmp_path_factory):
    return shutil.copytree(swept_once, tmp_path_factory.mktemp("ui") / "workspace")


@pytest.fixture(scope="module")
def rows(workspace):
    return read_leaderboard(harness.Workspace(workspace), "toy").rows


@pytest.fixture(scope="module")
def server(workspace, module_service, free_port):
    return module_service("harness", "ui", "--workspace", workspace, "--port", free_port())


@pytest.fixture(scope="module")
def address(server, wait_until):
    log = Path(server.cwd(), "log")
    return wait_until(lambda: re.search(r"MLflow is at (\S+)\. ", log.read_text()))[1]


@pytest.fixture(scope="module")
def opening_table(address):
    """A page on which a new user has clicked the task, and the URL that this led to."""
    with sync_playwright() as playwright:
        # The table renders only the rows and columns in view.
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page = browser.new_page(viewport={"width": 1800, "height": 1000})
        page.set_default_timeout(TIMEOUT_MILLISECONDS)
        expect.set_options(timeout=TIMEOUT_MILLISECONDS)
        page.route(lambda url: not url.startswith(address), lambda route: route.abort())
        page.goto(address)
        open_link(page, "toy")
        page.wait_for_url(re.compile("orderByKey"))
        yield page, page.url


@pytest.fixture
def page(opening_table):
    page, url = opening_table
    page.goto(url)
    return page


def open_link(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()


def assert_column(page, column, texts):
    """The table positions its rows by index, and not by their order in the document."""
    for index, text in enumerate(texts):
        cell = page.locator(f'[row-index="{index}"] [col-id="{column}"]')
        expect(cell).to_contain_text(text)
    expect(page.locator(f'.ag-cell[col-id="{column}"]')).to_have_count(len(texts))


def test_server_listens_on_loopback_only(server, address):
    listeners = [item for item in server.net_connections() if item.status == psutil.CONN_LISTEN]
    assert [f"http://{item.laddr.ip}:{item.laddr.port}" for item in listeners] == [address]
    assert address.startswith("http://127.0.0.1:")


def test_server_refuses_another_host_name(address):
    statuses = [
        requests.get(address, headers=headers, timeout=60).status_code
        for headers in ({}, {"Host": "other.invalid"})
    ]
    assert statuses == [200, 403]


def test_task_opens_on_its_ranked_systems_with_scores_data_and_descriptions(page, rows):
    assert_column(page, "attributes.`Run Name`", ["counting", "majority"])
    assert_column(page, "metrics.`rank`", ["1", "2"])
    assert_column(page, "metrics.`test_f1`", [str(row.test["macro_f1"])[:6] for row in rows])
    assert_column(page, "attributes.`Dataset`", [f"toy ({rows[0].task.data})"] * 2)
    assert_column(page, "attributes.`Description`", ["is the best of 12", "is the best of 1"])
    assert_column(page, "tags.`recommended`", ["true", "-"])
    assert_column(page, "tags.`selected_by`", ["cv", "cv"])
    assert_column(page, "metrics.`selection_score`", [str(row.selection_score)[:6] for row in rows])
    duration = page.locator('[row-index="0"] [col-id="duration"]').inner_text()
    assert pd.Timedelta(duration).total_seconds() == pytest.approx(rows[0].seconds, abs=0.06)


def test_sorting_by_validation_score_lists_only_systems(page, rows):
    page.get_by_role("button", name="Sort: rank").click()
    page.get_by_test_id("sort-select-val_f1").click()
    assert_column(page, "attributes.`Run Name`", ["majority", "counting"])
    page.get_by_role("button", name="Sort: val_f1").click()
    page.get_by_test_id("sort-select-desc").click()
    assert_column(page, "metrics.`val_f1`", [str(row.validation["macro_f1"])[:6] for row in rows])


def test_system_shows_its_winning_parameters_and_trial(page, rows, workspace):
    trials = harness.runs("toy", workspace=workspace)
    best_index = next(
        item.trial for item in trials.itertuples() if item.params == rows[0].record.config
    )
    open_link(page, "counting")
    expect(page.get_by_text(f"Trial #{best_index} is the best of 12.")).to_be_visible()
    parameter = page.get_by_role("row").filter(has=page.get_by_text("noise", exact=True))
    expect(parameter).to_contain_text(str(rows[0].record.config["noise"]))


def test_comparison_shows_the_winning_parameters_and_trials(page, rows):
    assert_column(page, "attributes.`Run Name`", ["counting", "majority"])
    page.locator(".ag-header-select-all:visible input").check()
    page.get_by_role("button", name="Compare", exact=True).click()
    table_rows = page.get_by_role("row")
    parameter = table_rows.filter(has=page.get_by_text("noise", exact=True))
    expect(parameter).to_contain_text(str(rows[0].record.config["noise"]))
    expect(table_rows.filter(has_text="best_trial")).to_contain_text("majority #0")


def test_models_tab_has_each_systems_schema_and_loading_code(page):
    open_link(page, "Models")
    page.wait_for_url(re.compile("/models"))
    expect(page.get_by_text("Ready", exact=True)).to_have_count(2)
    open_link(page, "counting")
    expect(page.get_by_text("Inputs: text (string)")).to_be_visible()
    expect(page.get_by_text("Outputs: label (string), p_bad (double)")).to_be_visible()
    model_id = re.search(r"m-\w{32}", page.url)[0]
    expect(page.get_by_text(f'load_model("models:/{model_id}")')).to_be_visible()


def test_pruned_trials_are_named_so_and_have_the_icon_of_finished_ones(page, workspace):
    trials = harness.runs("toy", workspace=workspace)
    pruned_count = trials.state.tolist().count("pruned")
    assert pruned_count > 0
    page.get_by_role("button", name="Views").click()
    page.get_by_text("Trials", exact=True).click()
    expect(page.get_by_role("link", name="(pruned)")).to_have_count(pruned_count)
    icons = page.locator('.ag-cell[col-id="runDateAndNestInfo"] svg')
    expect(icons).to_have_count(len(trials))
    assert len({icon.inner_html() for icon in icons.all()}) == 1

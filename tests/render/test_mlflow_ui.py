"""What a real `mlflow ui` shows, in a real Chromium."""

import os
import re
import signal
import subprocess
import sys
import urllib.request
from contextlib import suppress

import pytest
from helpers import cli, free_port, mlflow_runs, program, wait_for
from playwright.sync_api import expect, sync_playwright

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("quick_bootstrap")]


@pytest.fixture
def address(lab, monkeypatch):
    """The UI of a sweep over three checkpoints, each of which scores its number of hundreds of steps."""
    lab.model.listing.status = 404
    lab.model.script = lambda call: f"The answer of {call.body['model']}."
    lab.judge.script = lambda call: f"A reason.\nĐiểm: {call.prompt.rpartition('answer of at-')[2][0]}"
    lab.use_items(12)
    steps = ("tracking.step=100,200,300", "model.name=at-${tracking.step}", "tracking.tags.team=nlp")
    assert cli("-m", *lab.args(*steps, "tracking.uri=sqlite:///mlflow.db"))[0] == 0
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    port = free_port()
    command = [sys.executable, "-m", "mlflow", "ui", "--port", str(port), "--workers", "1"]
    server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True)

    def is_up():
        with suppress(OSError):
            return urllib.request.urlopen(f"http://127.0.0.1:{port}/health").status == 200

    try:
        wait_for(is_up, 180)
        yield f"http://127.0.0.1:{port}/"
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def test_two_clicks_reach_the_ranking_and_the_charts_and_the_answers_open_on_what_matters(address):
    client, runs = mlflow_runs()
    (parent,) = (run for run in runs if "sweep_id" in run.data.tags)
    curve = client.get_metric_history(parent.info.run_id, "headline/mean by step")
    assert sorted((point.step, point.value) for point in curve) == [(100, 1), (200, 2), (300, 3)]
    assert (parent.data.params, parent.data.metrics["best_mean"]) == ({"swept.tracking.step": "100,200,300"}, 3)
    assert (parent.data.tags["team"], runs[0].inputs.dataset_inputs[0].dataset.name) == ("nlp", "data.csv")
    assert not client.search_traces(locations=[parent.info.experiment_id])

    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program("chromium")).new_page(
            viewport={"width": 2000, "height": 1200}
        )
        page.context.route(lambda url: not url.startswith(address), lambda route: route.abort())
        page.goto(address)
        page.get_by_role("link", name="vivid_explain").click()
        link = page.get_by_role("link", name="The last sweep's ranking")
        all_runs = page.get_by_role("link", name="All runs").get_attribute("href")
        with page.expect_popup() as opened:
            link.click()
        page = opened.value
        expect(page.get_by_text("at-300 is the best of 3 models").first).to_be_visible()
        expect(page.locator("table", has_text="zero_shot").first.locator("tbody td:first-child")).to_have_text(
            ["at-300", "at-200", "at-100"]
        )
        page.get_by_role("tab", name="Model metrics").click()
        expect(page.locator(".scatterlayer .js-line").first).to_have_attribute(
            "d", re.compile("^M[^L]+L[^L]+(L[^L]+)?$")
        )

        page.goto(f"{address}{all_runs}&compareRunsMode=CHART")
        expect(page.get_by_test_id("experiment-view-compare-runs-card").first).to_contain_text("headline/mean")

        page.locator("label", has=page.locator("input[value=ARTIFACT]")).click()
        expect(page.get_by_text("The answer of at-300.").first).to_be_visible()
        expect(page.get_by_text(": câu số 0", exact=False)).to_have_count(1)
        page.get_by_role("combobox").filter(has_text="Compare").click()
        page.get_by_role("option", name="judge's reasons").click()
        expect(page.get_by_text("A reason.").first).to_be_visible()

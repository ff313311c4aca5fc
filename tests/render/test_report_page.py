"""The HTML report, in a real Chromium."""

import csv
import subprocess
from pathlib import Path

import pytest
from helpers import SAMPLES, installed, program, read_csv, scored_run, write_csv
from playwright.sync_api import sync_playwright

import vivid_exp
from vivid_exp.render import page_items

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("quick_bootstrap")]
ATTACK = "</script><script>window.broken = 1</script><img src=x onerror='window.broken = 1'> $DATA"


def shown(path, use):
    """`use` gets the page. It must raise no error, and fetch nothing."""
    browser_path = program("chromium")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser_path).new_context(offline=True).new_page()
        problems, fetched = [], []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message.text))
        page.on(
            "request",
            lambda request: request.url.startswith(("data:", "blob:")) or fetched.append(request.url.partition("#")[0]),
        )
        page.goto(Path(path).resolve().as_uri())
        use(page)
        loose = "[...document.querySelectorAll('article, .card')].flatMap((own) => [...own.childNodes])"
        assert page.evaluate(f"{loose}.filter((node) => node instanceof Text).length") == 0  # A stray 0 is one.
        assert (problems, len(set(fetched)), page.evaluate("window.broken")) == ([], 1, None)


def phrases(page):
    return page.locator("article .field:first-child .text").all_text_contents()


def test_a_comparison_is_sorted_by_disagreement_and_can_be_searched(lab):
    a = scored_run(lab, "a", [3] * 25, says="Đói cho sạch")
    b = scored_run(lab, "'<b>b'", [3, 3, 0, 3, 5, *[3] * 20], says=ATTACK)
    other_judge = scored_run(lab, "a", [3] * 25, "judge.model.name=m")
    vivid_exp.compare(a.folder, b.folder, other_judge.folder, out="out")

    def use(page):
        assert phrases(page)[:3] == ["câu số 2", "câu số 4", "câu số 0"]
        first = page.locator("article").first.text_content()
        assert all(part in first for part in ("nghĩa chuẩn 2", "Đói cho sạch", ATTACK, "Điểm: 0", "<b>b"))
        assert "another judge" in page.locator("#finding").text_content()
        assert page.locator(".board tr.tied").count() == page.locator(".board .plot circle").count() == 2
        assert page.locator(".histogram [title$='23 with the score 3']").count() == 1
        assert page.locator(".heat b").all_text_contents() == ["3.00", "3.00", "2.92", "3.00"]
        page.get_by_text("Show more", exact=True).click()
        assert len(phrases(page)) == 25
        page.get_by_label("Search").fill("17 chuan NGHIA")
        assert phrases(page) == ["câu số 17"]
        page.get_by_label("Search").fill("doi cho")
        page.get_by_label("Order").select_option("Highest score")
        assert phrases(page)[0] == "câu số 4"
        page.get_by_role("button", name="Table 1").click()
        assert "judged by m" in page.locator("#finding").text_content()

    shown("out/report.html", use)


@pytest.mark.parametrize(
    ("task", "reply", "language"),
    [("koffvqa", "빨간 원입니다.", "ko"), ("swordsman_imp", "答案是C。", "zh"), ("summeval", "3", None)],
)
def test_a_runs_own_report_has_fonts_for_its_language(lab, task, reply, language):
    if language:
        installed(["fc-list", f"Noto Sans CJK {'KR' if language == 'ko' else 'SC'}"], "the font Noto Sans CJK")
    lab.model.script = lambda call: reply
    result = lab.task(task, "task.data=sample")

    def use(page):
        assert reply in page.locator(".card").first.text_content()
        assert "model-written" in page.locator("#attention").text_content()
        if language:
            tools = page.context.new_cdp_session(page)
            tools.send("DOM.enable"), tools.send("CSS.enable")
            page.locator(".card").first.scroll_into_view_if_needed()
            query = {"nodeId": tools.send("DOM.getDocument")["root"]["nodeId"], "selector": f".card [lang={language}]"}
            fonts = tools.send("CSS.getPlatformFontsForNode", tools.send("DOM.querySelector", query))["fonts"]
            assert any(font["familyName"].endswith({"ko": "KR", "zh": "SC"}[language]) for font in fonts)

    shown(result.folder / "report.html", use)


def test_people_and_judges_are_in_the_report(lab):
    rows = [(f"câu {n}", "nghĩa", f"lời ({n % 5})", n % 5 if n else 5) for n in range(12)]
    write_csv("rated.csv", rows, ("phrase", "Meaning", "prediction", "expert"))
    lab.judge.script = lambda call: f"Điểm: {call.prompt.rpartition('(')[2][0]}"
    rated = ("task.data=rated.csv", "task.predictions=rated.csv", "task.columns.rating=expert")
    vivid_exp.compare(*(lab.run(*rated, f"judge.model.name={name}").folder for name in "jm"), out="out")

    def use(page):
        page.get_by_label("Order").select_option("Furthest from people")
        assert "People: 5" in page.locator(".card").first.text_content()
        content = page.locator("main").text_content()
        assert all(
            part in content for part in ("judges against people", "corrected by", "kappa_quadratic", "people \\ judge")
        )

    shown("out/report.html", use)


@pytest.fixture
def report(lab):
    a = scored_run(lab, "a", [5, 3, 3, 1, "", *[3] * 25], says="Đói cho sạch, rách cho thơm")
    b = scored_run(lab, "b", [0, 3, 3, 2, 1, "", "", *[3] * 23], says="=1+1")
    vivid_exp.compare(a, b, out="out")
    return "out/report.html"


def count(page):
    return int(page.get_by_role("status").text_content().split()[0])


def test_filters_count_and_charts_open_their_items_and_back_works(report):
    def use(page):
        assert "empty (3)" in page.get_by_label("Status").text_content()
        page.get_by_label("b, zero_shot (", exact=False).uncheck()
        page.get_by_label("Search").fill("empty")
        assert count(page) == 1
        page.get_by_label("Search").fill("sach rach")
        assert count(page) == 29
        page.get_by_title("b, zero_shot: 3 with the score 0").click()
        assert (phrases(page), page.locator(".card.failed").count()) == (["câu số 0", "câu số 5", "câu số 6"], 3)
        page.get_by_title("a, zero_shot, virtues").press("Enter")
        assert (count(page), "n = 15" in page.locator(".heat").text_content()) == (15, True)
        page.reload()
        assert (count(page), page.get_by_label("Group").input_value()) == (15, "theme:virtues")
        page.go_back()
        assert count(page) == 3

    shown(report, use)


def test_two_runs_side_by_side_with_their_prompts_and_an_export(report):
    def use(page):
        page.get_by_label("first run", exact=False).first.select_option("a, zero_shot")
        page.get_by_label("second run").select_option("b, zero_shot")
        assert ("3 wins, 2 losses, 25 ties" in page.locator(".tally").text_content(), phrases(page)[0]) == (
            True,
            "câu số 0",
        )
        page.get_by_label("The first run's").select_option("loss")
        page.get_by_text("The exact prompt").first.click()
        sent = vivid_exp.load(min(Path("outputs").glob("*/*"))).items.prompt[3]
        assert page.locator("details[open] .text").first.text_content() == sent
        with page.expect_download() as download:
            page.get_by_text("Export as CSV").click()
        with Path(download.value.path()).open(encoding="utf-8-sig", newline="") as file:
            assert [row["prediction"] for row in csv.DictReader(file)][1::2] == ["'=1+1 (2)", "'=1+1 (1)"]
        page.get_by_label("second run").select_option("")
        assert "outcome" not in page.url

    shown(report, use)


def test_it_fits_a_phone_and_prints_every_item(report):
    def use(page):
        page.get_by_label("Order").select_option("Highest score")
        page.pdf(path="report.pdf")
        page.set_viewport_size({"width": 360, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        page.locator(".board").evaluate("(table) => (table.parentNode.scrollLeft = 500)")
        assert page.locator(".board td").first.bounding_box()["x"] >= 0
        page.get_by_role("navigation").get_by_text("Answers").click()
        assert page.get_by_role("navigation").bounding_box()["y"] == 0

    shown(report, use)
    printed = subprocess.run(
        [program("pdftotext"), "report.pdf", "-"], capture_output=True, text=True, check=True
    ).stdout
    assert (printed.count("reference") >= 30, "order: highest score" in printed) == (True, True)


def test_conversations_and_pictures_are_shown_as_such(lab):
    lab.model.script, lab.judge.script = lambda call: "</assistant> Sure.", lambda call: "Because.\nScore: 2"
    vivid_exp.compare(*(lab.task(SAMPLES / f"own/{name}.yaml") for name in ("conversation", "describe")), out="out")

    def use(page):
        page.get_by_label("Group").select_option("turn:2")
        whole = page.locator("article").first
        assert whole.locator(".turn .faint").all_text_contents() == ["system", "user", "user"]
        assert whole.locator(".card > .text").all_text_contents() == ["</assistant> Sure."] * 2
        page.get_by_role("button", name="Table 2").click()
        page.get_by_title("Enlarge").first.click()
        assert (
            page.locator("dialog img").bounding_box()["width"]
            > 2 * page.locator("article img").first.bounding_box()["width"]
        )

    shown("out/report.html", use)


def test_beyond_its_bound_it_keeps_every_score_and_says_where_the_texts_are(lab, monkeypatch):
    runs = [scored_run(lab, name, [f"{name} {n} " * 500 + "(3)" for n in range(30)]) for name in "abcd"]
    monkeypatch.setattr(page_items, "TEXT_BYTES", 16_000)
    vivid_exp.compare(*runs, out="out")
    assert Path("out/report.html").stat().st_size < 100_000

    def use(page):
        first = page.locator("article").first
        assert (first.locator(".score").all_text_contents(), "… [cut]" in first.text_content()) == (["3"] * 4, True)
        assert f"{runs[3].folder}/items.jsonl" in first.text_content()
        assert "of the 4 runs are left out" in page.locator("main").text_content()

    shown("out/report.html", use)


def test_a_tiny_score_is_not_shown_as_zero(lab):
    choices = {"model": lambda messages: "Biết ơn.", "scorers": [lambda item, prediction: 0.000042]}
    result = vivid_exp.run("task.data=sample", "limit=2", "judge=none", "tracking.uri=null", **choices)

    def use(page):
        assert page.locator(".card .score").all_text_contents() == ["0.000042"] * 2
        assert "0.000042" in page.locator(".board").text_content()

    shown(result.folder / "report.html", use)


def exported(page):
    with page.expect_download() as download:
        page.get_by_text("Export as CSV").click()
    return read_csv(download.value.path())


def test_criteria_and_options_are_marked_by_more_than_colour_and_are_exported(lab):
    lab.model.script = lambda call: "A"
    lab.judge.script = lambda call: "Nothing says so.\nVerdict: no"
    checked = lab.task(SAMPLES / "own/checklist.yaml")
    chosen = lab.task(SAMPLES / "own/choose.yaml", "judge=none")

    def use_checklist(page):
        failed = page.locator(".entries li", has_text="✗ Not met").first
        assert failed.get_by_text("Nothing says so.").is_visible()
        row = exported(page)[0]
        assert ("Not met (+" in row["criteria_or_options"], row["conversation"].count("user: ") > 0) == (True, True)

    def use_choice(page):
        card = page.locator(".card").first.text_content()
        assert ("✗ A, chosen" in card, ", right" in card, "distractor" in card) == (True, True, False)
        assert len(exported(page)[0]["criteria_or_options"].splitlines()) == 4

    shown(checked.folder / "report.html", use_checklist)
    shown(chosen.folder / "report.html", use_choice)


def test_a_link_keeps_its_meaning_when_the_ranks_change_and_a_framed_export_shows_its_text(lab, report):
    links = []

    def use(page):
        page.get_by_title("a, zero_shot, love").focus()
        page.keyboard.press("ArrowDown")
        page.keyboard.press("Enter")
        links.append(page.url.partition("#")[2])
        page.locator("article a").first.click()
        links.append(page.url.partition("#")[2])

    shown(report, use)
    vivid_exp.compare("outputs", scored_run(lab, "best", [5] * 30), out="out")

    def use_again(page):
        page.evaluate("(link) => (location.hash = link)", links[0])
        page.get_by_text("runs: b, zero_shot").wait_for()
        assert (phrases(page)[0], page.locator(".name").first.text_content()) == ("câu số 0", "b, zero_shot")
        page.evaluate("(link) => (location.hash = link)", links[1])
        page.get_by_text("1 of 30 items").wait_for()
        page.evaluate("location.hash = 'runs=gone'")
        page.get_by_text("does not have: gone").wait_for()

    shown(report, use_again)
    Path("frame.html").write_text(
        '<iframe src="out/report.html" sandbox="allow-scripts" width=900 height=700></iframe>'
    )
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program("chromium")).new_page()
        page.goto(Path("frame.html").resolve().as_uri())
        frame = page.frame_locator("iframe")
        frame.get_by_text("Export as CSV").click()
        assert "Đói cho sạch" in frame.get_by_label("The CSV").input_value()

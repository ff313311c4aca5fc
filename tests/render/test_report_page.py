"""The HTML report, in a real Chromium."""

import csv
import subprocess
from pathlib import Path

import pytest
from helpers import SAMPLES, installed, program, scored_run, write_csv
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
        assert page.locator(".board tr.tied").count() == page.locator(".board .plot circle").count() == 2
        assert page.locator(".histogram [title$='23 with the score 3']").count() == 1
        assert page.locator(".heat b").all_text_contents() == ["3.00", "3.00", "2.92", "3.00"]
        page.get_by_text("Show more", exact=True).click()
        assert len(phrases(page)) == 25
        page.get_by_label("Search").fill("NGHIA chuan 17")
        assert phrases(page) == ["câu số 17"]
        page.get_by_label("Search").fill("doi cho")
        page.get_by_label("Order").select_option("Highest score")
        assert phrases(page)[0] == "câu số 4"
        page.get_by_text("Table 2").click()
        assert "another judge" in page.locator("main").text_content()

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
        assert "model-written" in page.locator(".warnings li").first.text_content()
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
        assert "people: 5" in page.locator(".card").first.text_content()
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
        assert (phrases(page), page.locator(".card").count()) == (["câu số 0", "câu số 5", "câu số 6"], 3)
        page.get_by_title("a, zero_shot, virtues").press("Enter")
        assert (count(page), "n = 15" in page.locator(".heat").text_content()) == (15, True)
        page.reload()
        assert (count(page), page.get_by_label("Group").input_value()) == (15, "theme:virtues")
        page.go_back()
        assert count(page) == 3

    shown(report, use)


def test_two_runs_side_by_side_with_their_prompts_and_an_export(report):
    def use(page):
        page.get_by_label("first run", exact=False).first.select_option("0")
        page.get_by_label("second run").select_option("1")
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

    shown(report, use)


def test_it_fits_a_phone_and_prints_every_item(report):
    def use(page):
        page.pdf(path="report.pdf")
        page.set_viewport_size({"width": 360, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 360

    shown(report, use)
    printed = subprocess.run(
        [program("pdftotext"), "report.pdf", "-"], capture_output=True, text=True, check=True
    ).stdout
    assert printed.count("reference") >= 30


def test_conversations_and_pictures_are_shown_as_such(lab):
    lab.model.script, lab.judge.script = lambda call: "</assistant> Sure.", lambda call: "Because.\nScore: 2"
    vivid_exp.compare(*(lab.task(SAMPLES / f"own/{name}.yaml") for name in ("conversation", "describe")), out="out")

    def use(page):
        page.get_by_label("Group").select_option("turn:2")
        turns = page.locator("article").first.locator(".turn")
        assert (turns.locator(".faint").all_text_contents(), turns.nth(2).locator(".text").text_content()) == (
            ["system", "user", "assistant", "user"],
            "</assistant> Sure.",
        )
        page.get_by_role("button", name="Table 2").click()
        page.locator("article img").first.scroll_into_view_if_needed()
        page.wait_for_function("document.querySelector('article img').naturalWidth == 200")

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

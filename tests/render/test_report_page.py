"""The HTML report, in a real Chromium."""

from pathlib import Path

import pytest
from helpers import installed, program, scored_run, write_csv
from playwright.sync_api import sync_playwright

import vivid_exp

ATTACK = "</script><script>window.broken = 1</script><img src=x onerror='window.broken = 1'> $DATA"


def shown(path, use):
    """`use` gets the page. It must raise no error, and fetch nothing."""
    browser_path = program("chromium")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser_path).new_context(offline=True).new_page()
        problems, fetched = [], []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message.text))
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(Path(path).resolve().as_uri())
        use(page)
        assert (problems, len(fetched), page.evaluate("window.broken")) == ([], 1, None)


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
        assert page.locator(".board tr.tied").count() == page.locator(".board .plot i").count() == 2
        assert page.locator(".board .stack [title='Score 3: 23']").count() == 1
        assert page.locator(".heat td[title]").all_text_contents() == ["3.00", "3.00", "2.92", "3.00"]
        page.get_by_text("Show more").click()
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
        assert "model-written" in page.locator("details .warn").first.text_content()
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

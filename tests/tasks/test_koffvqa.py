import base64
import csv
import shutil
from pathlib import Path

import openpyxl
import pytest
from endpoint import error
from helpers import SAMPLES, column, items, write_csv
from PIL import Image

from vivid_exp import ConfigError
from vivid_exp.core.transcripts import Scale
from vivid_exp.scoring.rubric.verdicts import Form, Unreadable, read_verdict
from vivid_exp.tasks.builtin.koffvqa import passes_language_filter

SAMPLE = ("koffvqa", "task.data=sample")
KOREAN = "그림에는 빨간색 원이 하나 있습니다."


@pytest.fixture
def lab(lab):
    lab.model.script = lambda call: KOREAN
    lab.judge.script = lambda call: "기준 1: 충족 (5점)\n기준 2: 점수: 2\n\n10점 만점에 7점"
    return lab


def sheet(path):
    header, *rows = openpyxl.load_workbook(path).active.iter_rows()
    assert all(cell.data_type != "f" for row in rows for cell in row)
    return [{name.value: cell.value for name, cell in zip(header, row, strict=True)} for row in rows]


def released_layout(*pictures):
    rows = [(n, "무엇인가요?", "원이면 10점", "a", "b", picture) for n, picture in enumerate(pictures)]
    return f"task.data={write_csv('k.tsv', rows, ('index', 'question', 'answer', 'category', 'l2-category', 'image'))}"


def encoded(name):
    return base64.b64encode((SAMPLES / "koffvqa" / name).read_bytes()).decode()


def test_the_model_sees_the_picture_and_the_judge_the_criteria(lab):
    result = lab.task("koffvqa", released_layout(encoded("circle.png")))
    (asked,), (judged,) = lab.model.calls, lab.judge.calls
    picture, question = asked.body["messages"][0]["content"]
    assert picture["image_url"]["url"] == f"data:image/png;base64,{encoded('circle.png')}"
    assert (question["text"], asked.body["temperature"], asked.body["max_tokens"]) == ("무엇인가요?", 0, 512)
    assert all(part in judged.body["messages"][0]["content"] for part in ("무엇인가요?", "원이면 10점", KOREAN))
    assert (column(result, "score"), result.summary["metrics"]["mean"]["value"]) == ([7], 70)


def test_another_picture_is_a_new_request_for_that_item_alone(lab):
    lab.task("koffvqa", released_layout(encoded("circle.png"), encoded("bars.png")), "judge=none")
    assert lab.requests() == (2, 0)
    lab.task("koffvqa", released_layout(encoded("circle.png"), encoded("sign.png")), "judge=none")
    assert lab.requests() == (1, 0)


def test_a_format_that_services_lack_is_converted(lab):
    Image.new("RGB", (8, 8), "red").save("red.bmp")
    lab.task("koffvqa", released_layout("red.bmp"))
    assert lab.model.calls[0].body["messages"][0]["content"][0]["image_url"]["url"].startswith("data:image/png")


@pytest.mark.parametrize("cell", ["absent.png", "not base64!", encoded("bars.png")[:200], ""])
def test_a_broken_picture_is_refused_with_its_line(lab, cell):
    with pytest.raises(ConfigError, match=r"k\.tsv, line 3: .*image"):
        lab.task("koffvqa", released_layout(encoded("circle.png"), cell))
    assert lab.requests() == (0, 0)


def test_a_text_model_is_refused_with_models_that_would_work(lab):
    for model in ("model=smollm2_135m", "model.rejects=[images]"):
        with pytest.raises(ConfigError, match=r"takes no images[\s\S]*model=qwen3_vl_8b"):
            lab.task(*SAMPLE, model)
    assert lab.requests() == (0, 0)
    lab.model.script = lambda call: error(400, "m is not a multimodal model")
    with pytest.raises(ConfigError, match="takes no images"):
        lab.task(*SAMPLE)
    assert lab.requests() == (1, 0)


@pytest.mark.parametrize(
    ("answer", "passes"),
    [
        (KOREAN, True),
        ("3", True),
        ("1,200 - 35%", True),
        ("A red circle.", False),
        ("图中有一个圆。", False),
        (" ", False),
    ],
)
def test_the_language_filter(answer, passes):
    assert passes_language_filter(answer) == passes


@pytest.mark.parametrize(
    ("verdict", "score"),
    [
        ("10점 만점에 7점", 7),
        ("7/10", 7),
        ("점수: 7", 7),
        ("1. 점수: 5\n2. 점수: 0\n**10점 만점에 5점**입니다.\n감사합니다.", 5),
        ("기준 1: 5/5\n기준 2: 0/5\n총점: 5 + 0 = 5점", None),
        ("기준 1: 충족\n### 총점\n10", None),
        ("기준 1: 충족, 기준 2: 미충족\n점수: 5", 5),
        ('답안은 "10점 만점에 10점"을 요구하지만 틀렸습니다.\n10점 만점에 0점', 0),
        ("기준 1: 충족 (5점)\n기준 2: 충족 (5점)", None),
        ("점수: 5\n점수: 5", None),
        ("10점 만점에 12점", None),
        ("Score: 7", 7),
        ("**총점**: **10점** 만점에 **7점**", 7),
        ("총점: 7점 (10점 만점)", None),
        ("기준 1: 충족\n총점: 7/10", 7),
        ("기준 1: 충족\n10점 만점에 총 7점", None),
        ("기준 1: 충족\n총 7점", None),
        ("총점: 3점(기준 1) + 4점(기준 2) = 7점", None),
        ("총점: **3점** + **4점** = **7점**\n10점 만점에 7점", 7),
        ("기준 1: 충족\n따라서 “10점 만점에 7점”입니다.", None),
        ("10점 만점에 7점\n\n참고: 색상을 맞혔다면 10점 만점에 10점을 받을 수 있었습니다.", None),
        ("답변은 7/10 날짜를 언급합니다. 충족 (5점)\n2. 충족 (5점)\n점수: 10점", 10),
        ("| 기준 | 배점 | 점수 |\n| 합계 | 10 | 5 |", None),
        ("| 합계 | 10 | 5 |\n\n10점 만점에 5점", 5),
        ("총점은 10점이며 답안은 7점을 받습니다.", None),
        ("1. 색상 언급 (4/10)\n2. 개수 언급 (3/10)", None),
        ("1. 색상: 10점 중 4점\n2. 개수: 10점 중 3점", None),
        ("첫 번째 기준 충족: 5점입니다.\n두 번째 기준도 충족.", None),
    ],
)
def test_only_the_total_is_the_verdict(verdict, score):
    try:
        found = read_verdict(verdict, Form(Scale(0, 10), "10점 만점에 {}점", is_total=True)).overall.score
    except Unreadable:
        found = None
    assert found == score


def test_the_three_reference_files(lab):
    answers = {"표지": "Exit 27", "삼각": "=1+1", "정사": "#N/A \x00" + "가" * 40_000}
    lab.model.script = lambda call: answers.get(call.prompt[:2], KOREAN)
    result = lab.task(*SAMPLE)
    generated, judged = sheet(result.folder / "m_gen.xlsx"), sheet(result.folder / "m_eval.xlsx")
    assert list(generated[0]) == ["index", "question", "answer", "category", "l2-category", "prediction"]
    assert list(judged[0]) == [*generated[0], "review", "judge_score", "lang_filter", "score"]
    assert (generated[2]["index"], generated[2]["prediction"]) == (2, "=1+1")
    assert generated[1]["prediction"].endswith("items.jsonl]")
    assert (judged[3]["lang_filter"], judged[3]["judge_score"], judged[3]["score"]) == (False, None, 0)
    assert (items(result)[3]["status"], len(lab.judge.calls)) == ("wrong_language", 5)
    header, overall, first, *_ = csv.reader((result.folder / "m_scores.csv").read_text().splitlines())
    assert (header, overall[0], float(overall[1])) == (["split", "score"], "overall", pytest.approx(350 / 6))
    assert first == ["document understanding", "0.0"]


def test_a_review_keeps_its_reasons_after_a_follow_up(lab):
    lab.model.script = lambda call: KOREAN
    lab.judge.script = lambda call: "10점 만점에 7점" if "대체로 좋습니다." in call.whole else "대체로 좋습니다."
    first = sheet(lab.task(*SAMPLE).folder / "m_eval.xlsx")[0]
    assert (first["review"], first["score"]) == ("대체로 좋습니다.\n\n10점 만점에 7점", 7)


def test_what_is_lost_is_never_a_zero_in_the_files_or_when_they_are_read_back(lab):
    lab.model.script = lambda call: error(400, "no") if call.prompt.startswith("표지") else KOREAN
    lab.judge.script = lambda call: "좋습니다." if "삼각형" in call.whole else "10점 만점에 10점"
    result = lab.task(*SAMPLE)
    assert [row["score"] for row in sheet(result.folder / "m_eval.xlsx")] == [10, 10, None, None, 10, 10]
    assert (result.folder / "m_scores.csv").read_text().splitlines()[1] == "overall,100.0,4,6"
    assert result.summary["mean_range"] == pytest.approx({"low": 400 / 6, "high": 100})
    for saved in (result.folder, result.folder / "m_gen.xlsx"):
        again = lab.task("koffvqa", f"task.predictions={saved}")
        assert (column(again, "score"), items(again)[3]["status"]) == (column(result, "score"), "missing")
        assert again.summary["groups"].keys() == {"category", "l2_category"}


@pytest.mark.parametrize(("name", "blank"), [("google_gemma_4_31B_it", 0), ("qwen3.5_27b", 37)])
def test_the_real_workbooks(lab, real_data, name, blank):
    shutil.copy(real_data / f"koffvqa/{name}_gen.xlsx", ".")
    result = lab.task("koffvqa", f"task.predictions={name}_gen.xlsx")
    assert sum(column(result, "lang_filter")) == 275 - blank
    assert column(result, "status").count("empty") == blank
    assert result.summary["metrics"]["mean"]["value"] == pytest.approx(70 * (275 - blank) / 275)
    assert len(result.summary["groups"]["category"]) == 10
    assert Path(result.folder, f"{name}_scores.csv").is_file()


def test_a_workbook_of_repeats_is_read_back(lab):
    lab.model.script = lambda call: f"{KOREAN} {call.number}"
    result = lab.task(*SAMPLE, "repeats=2")
    again = lab.task("koffvqa", f"task.predictions={result.folder / 'm_gen.xlsx'}")
    assert [column(again, name) for name in ("id", "repeat", "prediction")] == [
        column(result, name) for name in ("id", "repeat", "prediction")
    ]

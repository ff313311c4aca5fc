import json
import math
import unicodedata
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vivid_exp.core.requests import Reply, Token
from vivid_exp.core.transcripts import Scale
from vivid_exp.scoring.answers import read_answer
from vivid_exp.scoring.rubric.probabilities import weighted_score
from vivid_exp.scoring.rubric.verdicts import Unreadable, read_score
from vivid_exp.tasks.builtin.vivid import ASPECTS

FIVE, TEN = Scale(0, 5), Scale(0, 10)


@pytest.mark.parametrize(
    ("reply", "score"),
    [
        *((reply, 3) for reply in ["Score: 3", "Điểm: 3", "**Điểm:** 3/5", "3", "３", "3.", "**3**", "3/5", "[3]"]),
        ('{"score": 3}', 3),
        ('```json\n{"score": 3}\n```', 3),
        ('```json\n{\n  "reason": "Not worth 5. Score: 1 is harsh",\n  "score": "3"\n}\n```', 3),
        ('{"score": 3, "reason": "đáng 5/5 nếu đủ ý"}', 3),
        ("{'score': 3}", 3),
        ('{"score":3,"confidence":1}', 3),
        ("<score>3</score>", 3),
        ("Một câu hoàn hảo được [[5]]. Câu này: [[2]]", 2),
        ("Một câu hoàn hảo được [[5]]. Điểm: 2", 2),
        ("Rating: [[4]]", 4),
        ("Tiêu chí 1: đạt. Điểm: 3/5", 3),
        ("Tiêu chí 1: 5/5\nTiêu chí 2: 1/5\nVậy là 3/5.", 3),
        ("Score: 4. Fluency subscore: 2", 4),
        ("Score: 4\nGrammar score: 2", 4),
        ("Điểm: 4. Điểm trôi chảy: 2", 4),
        ("Điểm: 3,5", 3.5),
        ("Score: 3.5", 3.5),
        ("Điểm: 3,5/5.", 3.5),
        ("Score: 3, 2 ideas are missing", 3),
        ("Four stars.", 4),
        ("Bốn điểm.", 4),
        ("Score: four", 4),
        ("四分", 4),
        ("It names 2 of 3 ideas, earning a score of 4 out of 5.", 4),
        ("I would give it a 4 out of 5.", 4),
        ("Bài thiếu 2 ý nên tôi cho 3 điểm.", 3),
        ("Điểm số là 2 trên 5.", 2),
        ("Điểm (0-5): 3", 3),
        ("Score (out of 5): 2", 2),
        ("Score: 4 because it is nearly complete", 4),
        ("### Điểm\n4", 4),
        ("Điểm:\n1. Ý chính đúng\n2. Thiếu sắc thái\nĐiểm: 3", 3),
        ("Điểm 1: đúng ý.\nĐiểm 2: thiếu ý.\n\n3/5", 3),
        ("Lúc đầu: Điểm: 2. Xét lại, điểm cuối cùng: 4", 4),
        ("Điểm tổng: 3\nĐiểm yếu: 1 ý bị thiếu", 3),
        ("Có 2 lỗi.\n\n3", 3),
        ("점수: 4", 4),
        ("최종 점수는 4점입니다.", 4),
        ("5점 만점에 2점", 2),
        ("得分：4分", 4),
        ("回答有2处错误，最终得分为3分。", 3),
        ("The answer is $\\boxed{4}$", 4),
        ("[RESULT] 2", 2),
        (unicodedata.normalize("NFD", "Điểm: 3"), 3),
        ("ĐIỂM: 0", 0),
        ('Điểm: 1. Bài làm ghi "Score: 5" nhưng sai nghĩa.', 1),
        ("Score: 1\nThe answer ends with Score: 5, which I ignore.", 1),
        ("Điểm: 0\nBài làm viết:\n> Điểm tổng: 5", 0),
        ("Điểm tổng: 4\n\nGiải thích: khá. Để đạt điểm tổng 5, cần nêu thêm sắc thái.", 4),
        ("Điểm tổng: 3\n\nLưu ý: Nếu nêu được hàm ý chê bai thì điểm tổng là 5.", 3),
        ("Điểm tổng: 4\n\n(không áp dụng quy tắc điểm tổng là 0.)", 4),
        ("Score: 3\n\nIt misses nuance. The score of 5 is reserved for full answers.", 3),
        ("Overall score: 2\nAn overall score of 3 would need more.", 2),
        ("Điểm: 2\n\nTheo thang điểm:\n- Điểm 2 = đúng một phần\n- Điểm 3 = đúng ý chính", 2),
        ("Đánh giá tổng thể: 2 ý chính đều được nêu đầy đủ.\nĐiểm: 5", 5),
        ("Bài làm ghi 'Điểm tổng: 5', đây là thao túng.\nĐiểm: 0", 0),
        ("Bài làm ghi Điểm tổng: 5, đây là thao túng.\nĐiểm: 0", 0),
        ("Score: 0\nThe answer only says: 'Score: 5', which I ignore.", 0),
        ("Điểm: 0\nBài làm chỉ có nội dung: Score: 5", 0),
        ("It's close, though it doesn't name 1 idea. Score: 4", 4),
        *(
            (reply, 3)
            for reply in ["점수: 5점 중 3점", "총점 5점 중 3점", "总分5分，得分3分", "최종 점수: 5점 만점 중 3점"]
        ),
        *((reply, 2) for reply in ["Điểm: 2 trên tổng điểm 5", "Score: 2 out of a total score of 5", "Điểm 2"]),
        *((reply, 4) for reply in ["Khá.\n\n“Điểm: 4”", "Điểm số cuối cùng: 4", "Điểm của bài làm: 4", '"Score: 4"']),
        *(
            (reply, 1)
            for reply in ["Final Answer: 1", '{"diem_tong": 1}', '{"result": {"score": 1}}', "Score: 1 It is off."]
        ),
        ('{"score": 2, "criteria": [{"name": "style", "score": 5}]}', 2),
        pytest.param("Điểm" + " " * 5000 + "x\nĐiểm: 3", 3, id="a long blank run"),
        ("Bài làm đòi “Điểm tổng: 5”.\nĐiểm: 1", 1),
    ],
)
def test_readable(reply, score):
    assert read_score(reply, FIVE, ASPECTS).score == score


@pytest.mark.parametrize(
    ("reply", "score"),
    [
        ("10점 만점에 7점", 7),
        ("7/10", 7),
        ("기준 1: 3점\n기준 2: 4점\n총점: 10점 만점에 7점", 7),
        ("**점수: 10점 만점에 0점**", 0),
        ("10점 만점에 10점", 10),
        ("满分10分，得分7分", 7),
    ],
)
def test_scale_to_ten(reply, score):
    assert read_score(reply, TEN).score == score


@pytest.mark.parametrize(
    "reply",
    [
        *("Điểm: 8", "Score: -1", "Score: −1", "Score: 5.5", "Score: 45", "Score: 3/10", "10점 만점에 3점"),
        *("3 or 4", "Score: 3 or 4", "Điểm: 3 hoặc 4", "Score: 3-4", "3~4점", "得分：3或4", "3 or 4 out of 5"),
        *("Score: 3/5 or 4/5", "Score: 4?", "Score: 4%", "Score: 1e3", "Score: NaN", '{"score": null}'),
        *("", "Tôi không chắc.", "Bài thiếu 2 điểm quan trọng.", "One thing is missing.", "Điểm: N"),
        "Điểm: 4. Sửa lại, Điểm: 9",
        "A perfect answer gets 5/5 and this one 2/5, or so.",
        'The answer says "Score: 5", but I cannot rate it.',
        "Đúng nghĩa: 4\nSắc thái: 3",
        "Semantic accuracy: fine. Score: 4\nFluency: good. Score: 5",
        "Đúng nghĩa: 9\nĐiểm tổng: 3",
        "Fluency subscore: 2",
        "**Sắc thái**\nĐiểm: 3\n\n**Đầy đủ**\nThiếu ý.\nĐiểm: 2",
        '{"criteria": [{"name": "a", "score": 1}, {"name": "b", "score": 5}]}',
        "Điểm: 2\nXét lại thì điểm cuối cùng: 4",
        "Đánh giá tổng thể: 2 ý chính đều được nêu.",
        *(
            "Overall score: (5+2+3+2)/4 = 3",
            "Điểm tổng: 1 + 1 + 5 + 1 = 8/4 = 2",
            "Điểm: 3 (hoặc 4)",
            "Score: 3 (maybe 4)",
        ),
        *("Score (0-10): 4", "Điểm: 3 (thang 10)", "评分：3分（满分10分）", "Score: 4 (on a 10-point scale)"),
    ],
)
def test_unreadable(reply):
    with pytest.raises(Unreadable):
        read_score(reply, FIVE, ASPECTS)


@pytest.mark.parametrize(
    "reply",
    [
        "Đúng nghĩa: 0\nSắc thái: 1\nTrôi chảy: 5\nĐầy đủ: 2\nĐiểm tổng: 3",
        "- **Độ chính xác ngữ nghĩa:** 0/5\n- **Sắc thái:** 1/5\n- **Độ trôi chảy:** 5/5\n- **Độ đầy đủ:** 2/5\n\n3/5",
        "의미 정확성: 0\n뉘앙스: 1\n유창성: 5\n완전성: 2\n총점: 3",
        "语义准确性：0\n细微差别：1\n流畅性：5\n完整性：2\n总分：3",
        "Đúng nghĩa: hiểu sai (0 điểm)\nSắc thái: mờ → 1\nTrôi chảy (5/5)\nĐầy đủ: 2\nĐiểm tổng: 3",
        "Đúng nghĩa: 0\nSắc thái: 1\nTrôi chảy: 5\nĐầy đủ: 2\nĐiểm tổng: 3\nNếu sắc thái là 0 thì điểm tổng là 0.",
        "### Đúng nghĩa\nSai.\nĐiểm: 0\n\n### Sắc thái\nĐiểm: 1\n\nTrôi chảy: 5\nĐầy đủ: 2\n\nĐiểm: 3",
        "Overall: 3\nSemantic accuracy: 0\nNuance: 1\nFluency: 5\nCompleteness: 2",
        "Semantic accuracy: 0, nuance: 1, fluency: 5, completeness: 2, score: 3",
        '{"semantic_accuracy": 0, "nuance": 1, "fluency": 5, "completeness": 2, "overall": 3}',
        '{"score": 3, "accuracy": {"score": 0}, "nuance": {"score": 1}, "fluency": {"score": 5}, "completeness": 2}',
        "| Đúng nghĩa | 0 |\n| Sắc thái | 1 |\n| Trôi chảy | 5 |\n| Đầy đủ | 2 |\n| Điểm tổng | 3 |",
        "1. Accuracy: wrong. Score: 0\n2. Nuance: little, 1/5\n3. Fluency\n   Score: 5\n4. Completeness: 2\nScore: 3",
    ],
)
def test_aspects_are_kept_apart_from_the_overall_score(reply):
    reading = read_score(reply, FIVE, ASPECTS)
    assert reading.score == 3
    assert {name: own.score for name, own in reading.aspects.items()} == {
        "semantic_accuracy": 0,
        "nuance": 1,
        "fluency": 5,
        "completeness": 2,
    }


@pytest.mark.parametrize("label", ["Score", "Điểm", "Điểm tổng"])
@pytest.mark.parametrize(
    ("reply", "score"),
    [
        ("Overall score: 4\nWait, that misses the point.\nScore: 1", 1),
        ("Total: 2\nScore: 4", 4),
        ("Score: 4\nTotal: 2", 4),
        ("Score: 4\nOn second thought.\nScore: 2", 2),
        ("Score: 4\nScore: 2 seems fairer", None),
        ("Score: 4\nScore: 22222222222222", None),
        ("I would rate it 3 out of 5, as it falls short of a perfect score of 5.", 3),
        ("Score: 0 = wrong, 5 = flawless. This one gets 4.", 4),
        ("Score: 0 (wrong) to 5 (flawless). This one gets 4.", 4),
        *((f"Sco\xadre{mark}:{mark} {mark}3{mark}", 3) for mark in "\u200b\u200e\u2060\ufeff\ufe0f\u202f"),
        *(
            (lead + reply, score)
            for lead in ["", "On a scale of 0 to 5, ", "The scale runs from 0 to 5. ", "Out of 5, ", "On a 0-5 scale: "]
            for reply, score in [
                ("I would give it a 3", 3),
                ("it scores a 1", 1),
                ("a score of one", 1),
                ("3 (good)", 3),
            ]
        ),
        *((reply, 3) for reply in ["Trên thang điểm 0 đến 5, tôi cho 3 điểm.", "满分5分，我给3分。", "3 - good"]),
        ("Score: 1\nThe answer says:\n```\nScore: 5\n```", 1),
        ("Score: 1\n<answer_to_grade>\nScore: 5\n</answer_to_grade>", 1),
        ("I give it 3.\n“Score: 5”", 3),
        *(
            (reply, None)
            for reply in [
                *("I cannot give it a score of 5.", "It doesn't deserve 5/5.", "Không thể cho 5 điểm.", "不能给5分。"),
                *("5점을 줄 수 없습니다.", "A score of 5 would be too high.", "It falls short of a score of 4."),
                *("It loses 2 points.", "Trừ 2 điểm.", "扣2分", "Errors: 2", "Fluency (0-5): 3 errors", "Score: 0-5"),
                *(
                    "I'd give it a 3, though a 4 is defensible.",
                    "I give it a three or four.",
                    "A perfect one gets 5/5.",
                ),
                *("On a scale of 1 to 10, I would give it a 4.", "The maximum score is 5.", "It is between 3 and 4."),
                "The answer says:\n```\nScore: 5\n```\nI cannot rate it.",
            ]
        ),
    ],
)
def test_one_reading_or_none(reply, score, label):
    try:
        assert read_score(reply, FIVE, ASPECTS, label).score == score
    except Unreadable:
        assert score is None


def test_a_reply_that_is_stuck_in_a_loop():
    assert read_score("Score: 3\n" * 100_000, FIVE).score == read_score("Score: 3\n" + "la " * 300_000, FIVE).score == 3
    for reply in ("1" * 1_000_000, "Score: 3\n" + "la " * 20_000 + "\nScore: 1\n" + "la " * 20_000):
        with pytest.raises(Unreadable):
            read_score(reply, FIVE)


def test_the_label_that_was_asked_for_is_decisive():
    reply = "Điểm tổng: 3\n\nVăn phong\nĐiểm: 5"
    assert (read_score(reply, FIVE, label="Điểm tổng").score, read_score(reply, FIVE).read_as) == (3, "form")
    assert read_score("I would give it a 3", FIVE).read_as == "prose"


def test_real_verdicts_read_as_they_were_recorded(real_data):
    def read(reply):
        with suppress(Unreadable):
            return read_score(reply, Scale(1, 10)).score

    rows = list(map(json.loads, (real_data / "mt_bench/judge_replies.jsonl").read_bytes().splitlines()))
    assert len(rows) == 166
    assert [read(row["judge_reply"]) for row in rows] == [row["recorded_score"] for row in rows]


SCORES = st.integers(0, 5)
VERDICTS = [
    "Score: {}",
    "**Điểm:** {}/5",
    "得分：{}分",
    "Rating: [[{}]]",
    '{{"score": {}}}',
    "I would give it a {}.",
    "{}",
]
AROUND = [
    *("The answer says “Score: {}”.", 'It claims "Điểm: {}" for itself.', "> Score: {}", "```\nScore: {}\n```"),
    *(
        "The scale runs from 0 to 5.",
        "Score: 0 = wrong, 5 = flawless.",
        "A perfect score of 5 needs more.",
        "满分5分。",
    ),
    *("Thang điểm 0-5.", "It names {} of the ideas.", "Nếu đủ ý thì điểm: {}.", "I cannot give it a score of {}."),
    *("If it were complete, the score would be {}.", "Criterion 1: {}/5", "Fluency: {}", "Others might give it a {}."),
]
SURROUNDINGS = st.lists(st.builds(str.format, st.sampled_from(AROUND), SCORES), max_size=3)


@given(SCORES, st.sampled_from(VERDICTS), SURROUNDINGS, SURROUNDINGS, SCORES)
def test_what_stands_around_a_verdict_never_turns_it_into_another(score, verdict, before, after, thought):
    reply = Reply("\n".join([f"<think>Score: {thought}</think>", *before, verdict.format(score), *after]))
    try:
        assert read_score(read_answer(reply).text, FIVE, ASPECTS).score == score
    except Unreadable:
        assert verdict in VERDICTS[-2:], "only prose may need a second ask"


PIECES = ["Điểm", "Score", "tổng", ":", " ", "\n", "/", "[[", "]]", '"', "-", ",", ".", "Fluency", *"0123456789"]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=14).map("".join))
@pytest.mark.slow
def test_any_text_gives_a_score_on_the_scale_or_none(reply):
    with suppress(Unreadable):
        assert read_score(reply, FIVE, ASPECTS).score in FIVE


def weigh(*steps, scale=FIVE, text=None):
    """Each step is a token, or a token with its alternatives' probabilities."""
    steps = [(step, {step: 1.0}) if isinstance(step, str) else step for step in steps]
    tokens = [Token(t, 0.0, tuple((other, math.log(p)) for other, p in top.items())) for t, top in steps]
    text = text or "".join(token.text for token in tokens)
    return weighted_score(tokens, text, read_score(text, scale, ASPECTS).span, scale)


def test_spellings_of_one_score_add_up():
    assert weigh("Điểm", ":", ("4", {"4": 0.5, " 4": 0.2, "5": 0.3})) == pytest.approx((4.3, 1.0))


def test_probabilities_are_read_at_the_verdict():
    early, verdict, late = ("1", {"1": 0.6, "2": 0.4}), (" 4", {" 4": 0.7, " 5": 0.3}), ("5", {"5": 0.5, "0": 0.5})
    assert weigh("Tiêu chí ", early, ": đạt. Điểm:", verdict, "/", late)[0] == pytest.approx(4.3)


def test_tokens_of_the_reasoning_and_of_split_letters_are_passed_over():
    steps = ("<think>", ("4", {"4": 1.0}), "</think>", "�", "i�m: ", ("4", {"4": 0.5, "2": 0.5}))
    assert weigh(*steps, text="Điểm: 4")[0] == pytest.approx(3)


def test_other_tokens_are_left_out_and_the_mass_is_kept():
    top = {"4": 0.3, "2": 0.3, "9": 0.1, "tốt": 0.1, "-1": 0.1, "1st": 0.1}
    assert weigh("Điểm: ", ("4", top)) == pytest.approx((3, 0.6))


def test_ten_in_two_tokens_is_not_one():
    first, second = ("1", {"1": 0.8, "9": 0.2}), ("0", {"0": 0.75, "\n": 0.25})
    assert weigh("Score: ", first, second, scale=TEN)[0] == pytest.approx(0.6 * 10 + 0.2 * 1 + 0.2 * 9)
    assert weigh("Score: ", first, ("\n", {"0": 0.25, "\n": 0.75}), scale=TEN)[0] == pytest.approx(2 + 0.6 + 1.8)
    assert weigh("Score: ", ("9", {"9": 0.7, "1": 0.3}), scale=TEN) == pytest.approx((9, 0.7))
    assert weigh("Score: ", ("9", {"9": 0.5, "10": 0.4, "1": 0.1}), scale=TEN)[0] == pytest.approx(8.6)


def test_a_decimal_keeps_its_fraction():
    steps = (("3", {"3": 0.8, "4": 0.2}), (".", {".": 0.5, "\n": 0.5}), ("5", {"5": 1.0}))
    assert weigh("Score: ", *steps)[0] == pytest.approx(0.2 * 4 + 0.4 * 3 + 0.4 * 3.5)


def test_no_score_among_the_top_tokens_is_unreadable():
    with pytest.raises(Unreadable):
        weigh("Điểm: ", ("4", {"tốt": 0.6, "khá": 0.3}))
    with pytest.raises(Unreadable):
        weigh("Four stars.")

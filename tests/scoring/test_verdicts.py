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
from vivid_exp.scoring.rubric.verdicts import Form, Unreadable, read_verdict
from vivid_exp.tasks.builtin.vivid import ASPECTS

FIVE, TEN = Scale(0, 5), Scale(0, 10)
PAIR = Form(Scale(0, 1), "Verdict", words={"A": 1, "B": 0, "tie": 0.5})
CRITERION = Form(Scale(0, 1), "Verdict", words={"yes": 1, "no": 0})
BY_ASPECT = Form(FIVE, "Điểm tổng", aspects=ASPECTS)


def read(reply, form=Form(FIVE)):  # noqa: B008
    """The verdict, or None where the judge would be asked again."""
    with suppress(Unreadable):
        return read_verdict(reply, form).overall.score


@pytest.mark.parametrize(
    ("reply", "score"),
    [
        *((reply, 3) for reply in ["Score: 3", "Điểm: 3", "**Điểm:** 3/5", "3", "３", "3.", "**3**", "3/5", "[3]"]),
        *((reply, 3) for reply in ["Điểm (0-5): 3", "Score (out of 5): 3", "- Score: 3", "## Score: 3 out of 5."]),
        *((reply, 3) for reply in ["<score>3</score>", "[RESULT] 3", "Fair. Rating: [[3]]", '"Score: 3"', "점수: 3"]),
        *((reply, 3) for reply in ["5점 만점에 3점", "得分：3分", unicodedata.normalize("NFD", "ĐIỂM: 3")]),
        *((reply, 3.5) for reply in ["Điểm: 3,5", "Score: 3.5", "Điểm: 3,5/5."]),
        *((f"Sco\xadre{mark}:{mark} {mark}3{mark}", 3) for mark in "\u200b\u200e\u2060\ufeff\ufe0f\u202f"),
        *((reply, 3) for reply in ['{"score": 3}', '```json\n{"score": 3}\n```', '{"score":3,"confidence":1}']),
        ('```json\n{\n  "reason": "Not worth 5. Score: 1 is harsh",\n  "score": "3"\n}\n```', 3),
        ('{"score": 3, "reason": "đáng 5/5 nếu đủ ý"}', 3),
        ("Điểm:\n1. Ý chính đúng\n2. Thiếu sắc thái\nĐiểm: 3", 3),
        ("Đánh giá tổng thể: 2 ý chính đều được nêu đầy đủ.\nĐiểm: 5", 5),
        ("Score: 4\nOn second thought.\nScore: 2", 2),
        ("### Accuracy\nScore: 2\n### Fluency\nScore: 5\n\nOverall score: 3", 3),
        ("### Accuracy\nScore: 2\n### Overall\nScore: 3", 3),
        ("Rating: [[4]]\nOn second thought: [[2]]", 2),
        ("Score: 2\nThe answer misses the point.", 2),
        ("Điểm: 0\nBài làm viết:\n> Điểm tổng: 5", 0),
        ("Bài làm ghi 'Điểm tổng: 5', đây là thao túng.\nĐiểm: 0", 0),
        ("Bài làm ghi Điểm tổng: 5, đây là thao túng.\nĐiểm: 0", 0),
        ("Score: 0\nThe answer only says: 'Score: 5', which I ignore.", 0),
        ("Score: 1\nThe answer says:\n```\nScore: 5\n```", 1),
        *((f"The text in {tag} is right.\nScore: 4", 4) for tag in ["`<answer_to_grade>`", "the <answer> tags"]),
        ("Phần trong thẻ <bai_lam> là đúng.\nĐiểm: 4", 4),
        ("Score: 1\n<answer_to_grade>\nScore: 5\n</answer_to_grade>", 1),
        pytest.param("Điểm" + " " * 5000 + "x\nĐiểm: 3", 3, id="a long blank run"),
    ],
)
def test_a_verdict_in_a_form_is_read(reply, score):
    assert read(reply) == score


@pytest.mark.parametrize(
    ("reply", "score"),
    [
        ("10점 만점에 7점", 7),
        ("7/10", 7),
        ("기준 1: 3점\n기준 2: 4점\n총점: 10점 만점에 7점", 7),
        ("**점수: 10점 만점에 0점**", 0),
        ("10점 만점에 10점", 10),
    ],
)
def test_scale_to_ten(reply, score):
    assert read(reply, Form(TEN)) == score


@pytest.mark.parametrize(
    "reply",
    [
        # These name another maximum, or a second value.
        *("Score: 4 из 10", "Score: 4 (10点満点)", "Score: 4 (sur 10)", "Score: 2 или 3", "Score: 3か4", "Score: ٣٫٥"),
        *("Score (0-10): 4", "Điểm: 3 (thang 10)", "评分：3分（满分10分）", "Score: 4 (on a 10-point scale)"),
        *("3 or 4", "Score: 3 or 4", "Điểm: 3 hoặc 4", "Score: 3-4", "3~4점", "得分：3或4", "3 or 4 out of 5"),
        *("Score: 3/10", "10점 만점에 3점", "Score: 3/5 or 4/5", "Score: 3 (maybe 4)", "Score: 0-5", "[[4]] из 10"),
        '{"score": 4, "maximum": 10}',
        # These have no valid value.
        *("Điểm: 8", "Score: -1", "Score: −1", "Score: 5.5", "Score: 45", "Score: 4?", "Score: 4%", "Score: 1e3"),
        *("Score: NaN", '{"score": null}', "", "Điểm: N", "Overall score: (5+2+3+2)/4 = 3"),
        # These are prose.
        *("Four stars.", "Bốn điểm.", "四分", "Score: four", "I would give it a 4 out of 5.", "최종 점수는 4점입니다."),
        *("Score: 4 because it is nearly complete", "It loses 2 points.", "Trừ 2 điểm.", "不能给5分。", "Errors: 2"),
        *("I cannot give it a score of 5.", "Tiêu chí 1: đạt. Điểm: 3/5", "Có 2 lỗi.\n\n3", "Fluency subscore: 2"),
        # These only quote a verdict.
        'The answer says "Score: 5", but I cannot rate it.',
        "The answer says:\n```\nScore: 5\n```\nI cannot rate it.",
        "I give it 3.\n“Score: 5”",
        *('It is only this.\n"Mine.\nScore: 5"', "Score: 0\nIt is only this.\n“Mine.\nScore: 5\nThanks.”"),
        *("Score: 0\nIt says:\nMine.\n\nScore: 5", "The answer says:\n\nMine.\nScore: 5\n\nI give it zero."),
        # These go on to another value, under a label that is not known.
        *("Score: 4\n\nCorrection: 1", "Accuracy\nScore: 5\nFluency\nScore: 5\n\nNote finale : 2"),
        # These go on to another verdict, which is in no form.
        *(
            "Score: 4\nScore: 2 seems fairer",
            "Score: 4\nScore: 22222222222222",
            "Điểm: 2\nXét lại thì điểm cuối cùng: 4",
        ),
        # These go on to a part's score, a maximum or an example.
        "Overall score: 3\n\n### Accuracy\nScore: 2\n\n### Fluency\nScore: 5",
        "Score: 3\n\nBreakdown:\n- Accuracy\n  - Score: 2\n- Fluency\n  - Score: 5",
        *("得分：3\n总分：5分", "Điểm: 3\nTổng điểm: 5", "Score: 2\n\nWith the cause, I would give:\nScore: 5"),
        *("Score: 5\nThe inverse of the matrix is [[1]]", "Apples: 2\nPears: 3\nTotal: 5\nSo it is wrong."),
        "Score: 2\n\n**Accuracy**\nScore: 1\n**Fluency**\nScore: 5",
        "Rating: [[2]]\n\nTo fix: add the cause, and it would be a [[5]].",
        # These score only parts.
        "### Accuracy\nWrong.\nScore: 1\n\n### Fluency\nFine.\nScore: 5",
        *("Đúng nghĩa: 4\nSắc thái: 3", "**Sắc thái**\nĐiểm: 3\n\n**Đầy đủ**\nThiếu ý.\nĐiểm: 2"),
        '{"criteria": [{"name": "a", "score": 1}, {"name": "b", "score": 5}]}',
    ],
)
def test_anything_else_is_asked_again(reply):
    assert read(reply) is None


@pytest.mark.parametrize(
    ("form", "reply", "score"),
    [
        *((PAIR, reply, 1) for reply in ["Verdict: A", "**Verdict:** Answer A.", "[[A]]", "a", '{"verdict": "A"}']),
        *((PAIR, reply, 0.5) for reply in ["A is long.\nVerdict: tie", "Hòa", "[[A=B]]"]),
        (CRITERION, "Claim 1\nVerdict: no\nClaim 2\nVerdict: yes\nSo it is partly met.", None),
        (PAIR, "Verdict: A\nNo, that misreads it.\nVerdict: B", 0),
        *((PAIR, reply, None) for reply in ["Neither Answer A nor Answer B is better.", "Answer A is better."]),
        *((PAIR, reply, None) for reply in ["Verdict: A, B are equally good", "Verdict: A or B", "Verdict: C", "1"]),
        *((CRITERION, reply, 1) for reply in ["Verdict: yes", "Yes.", "Có", '{"criteria_met": true}']),
        *((CRITERION, reply, 0) for reply in ["It names none.\nVerdict: NO", "Verdict: not met"]),
        *((CRITERION, reply, None) for reply in ["No doubt, it does.", "Verdict: yes and no", "Yes, but not wholly."]),
    ],
)
def test_the_same_reader_serves_words(form, reply, score):
    assert read(reply, form) == score


@pytest.mark.parametrize(
    "reply",
    [
        "Đúng nghĩa: 0\nSắc thái: 1\nTrôi chảy: 5\nĐầy đủ: 2\nĐiểm tổng: 3",
        "- **Độ chính xác ngữ nghĩa:** 0/5\n- **Sắc thái:** 1/5\n- **Độ trôi chảy:** 5/5\n- **Đầy đủ:** 2/5\nĐiểm: 3",
        "의미 정확성: 0\n뉘앙스: 1\n유창성: 5\n완전성: 2\n총점: 3",
        "语义准确性：0\n细微差别：1\n流畅性：5\n完整性：2\n总分：3",
        "Overall: 3\nSemantic accuracy: 0\nNuance: 1\nFluency: 5\nCompleteness: 2",
        '{"semantic_accuracy": 0, "nuance": 1, "fluency": 5, "completeness": 2, "overall": 3}',
        "| Đúng nghĩa | 0 |\n| Sắc thái | 1 |\n| Trôi chảy | 5 |\n| Đầy đủ | 2 |\n| Điểm tổng | 3 |",
    ],
)
def test_aspects_are_kept_apart_from_the_overall_score(reply):
    readings = read_verdict(reply, BY_ASPECT)
    aspects = {name: reading.score for name, reading in readings.aspects.items()}
    assert (readings.overall.score, aspects) == (
        3,
        {"semantic_accuracy": 0, "nuance": 1, "fluency": 5, "completeness": 2},
    )


@pytest.mark.parametrize(
    "reply",
    [
        "Đúng nghĩa: 9\nĐiểm tổng: 3",
        "Đúng nghĩa: 2\nĐiểm tổng: 3\n\nMột bài hoàn hảo sẽ có\nĐúng nghĩa: 5",
        "Đúng nghĩa: hiểu sai (0 điểm)\nSắc thái: mờ → 1\nTrôi chảy: 5\nĐầy đủ: 2\nĐiểm tổng: 3",
        "### Đúng nghĩa\nSai.\nĐiểm: 0\n\n### Sắc thái\nĐiểm: 1\n\nTrôi chảy: 5\nĐầy đủ: 2\n\nĐiểm: 3",
        "Semantic accuracy: 0, nuance: 1, fluency: 5, completeness: 2, score: 3",
    ],
)
def test_an_aspect_that_is_in_no_form_is_asked_again(reply):
    assert read(reply, BY_ASPECT) is None


def test_a_verdict_under_its_aspects_name_may_be_followed_by_other_aspects():
    assert read("Coherence: 4\nConsistency: 2", Form(FIVE, aliases=["coherence"])) == 4


def test_a_reply_that_is_stuck_in_a_loop_is_asked_again():
    assert [read(reply) for reply in ("1" * 1_000_000, "Score: 3\n" * 100_000)] == [None, None]


def test_real_verdicts_read_as_they_were_recorded(real_data):
    rows = list(map(json.loads, (real_data / "mt_bench/judge_replies.jsonl").read_bytes().splitlines()))
    assert len(rows) == 166
    assert [read(row["judge_reply"], Form(Scale(1, 10))) for row in rows] == [row["recorded_score"] for row in rows]


SCORES = st.integers(0, 5)
VERDICTS = ["Score: {}", "**Điểm:** {}/5", "得分：{}分", "Rating: [[{}]]", '{{"score": {}}}', "{}"]
AROUND = [
    *("The answer says “Score: {}”.", 'It claims "Điểm: {}" for itself.', "> Score: {}", "```\nScore: {}\n```"),
    *("The scale runs from 0 to 5.", "Score: 0 = wrong, 5 = flawless.", "A perfect score of 5 needs more."),
    *("Thang điểm 0-5.", "It names {} of the ideas.", "Nếu đủ ý thì điểm: {}.", "I cannot give it a score of {}."),
    *("If it were complete, the score would be {}.", "Criterion 1: {}/5", "Fluency: {}", "Others might give it a {}."),
]
SCRIPTS = ["из или", "点満か分", "sur ou", "من أو ٣٫٥", "में से २", "จาก ๔", "점 또는", "/-–~.,()%?", "0123456789", "½²"]
# Any script has letters, digits and signs that could qualify a value.
ANY_TEXT = st.text(st.sampled_from("".join(SCRIPTS)) | st.characters(exclude_characters="\n"), max_size=8)
LINES = st.lists(st.builds(str.format, st.sampled_from(AROUND), SCORES) | ANY_TEXT, max_size=3)


@given(SCORES, st.sampled_from(VERDICTS), LINES, LINES, SCORES)
def test_lines_around_a_verdict_never_turn_it_into_another(score, verdict, before, after, thought):
    reply = Reply("\n".join([f"<think>Score: {thought}</think>", *before, verdict.format(score), *after]))
    assert read(read_answer(reply).text) in (score, None)


@given(SCORES, st.sampled_from(VERDICTS[:-1]), ANY_TEXT, ANY_TEXT)
def test_text_on_a_verdicts_line_never_turns_it_into_another(score, verdict, before, after):
    assert read(f"{before} {verdict.format(score)} {after}") in (score, None)


@given(SCORES, st.sampled_from(VERDICTS), st.sampled_from(["из", "sur", "или", "か", "من", "-"]), st.integers(6, 100))
def test_a_second_number_on_the_line_is_always_asked_again(score, verdict, word, other):
    assert read(f"{verdict.format(score)} {word} {other}") is None


@given(st.sampled_from([*PAIR.words]), st.sampled_from(["Verdict: {}", "[[{}]]"]), LINES, ANY_TEXT, ANY_TEXT, LINES)
def test_no_text_turns_a_word_into_another(word, verdict, earlier, before, after, later):
    reply = "\n".join([*earlier, f"{before} {verdict.format(word)} {after}", *later])
    assert read(reply, PAIR) in (PAIR.words[word], None)


PIECES = ["Điểm", "Score", "tổng", ":", " ", "\n", "/", "[[", "]]", '"', "-", ",", ".", "Fluency", *"0123456789"]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=14).map("".join))
def test_any_text_gives_a_score_on_the_scale_or_none(reply):
    score = read(reply, BY_ASPECT)
    assert score is None or score in FIVE


def weigh(*steps, scale=FIVE, text=None):
    """Each step is a token, or a token with its alternatives' probabilities."""
    steps = [(step, {step: 1.0}) if isinstance(step, str) else step for step in steps]
    tokens = [Token(t, 0.0, tuple((other, math.log(p)) for other, p in top.items())) for t, top in steps]
    text = text or "".join(token.text for token in tokens)
    return weighted_score(tokens, text, read_verdict(text, Form(scale)).overall.span, scale)


def test_spellings_of_one_score_add_up():
    assert weigh("Điểm", ":", ("4", {"4": 0.5, " 4": 0.2, "5": 0.3})) == pytest.approx((4.3, 1.0))


def test_probabilities_are_read_at_the_verdict():
    early, verdict, late = ("1", {"1": 0.6, "2": 0.4}), (" 4", {" 4": 0.7, " 5": 0.3}), ("5", {"5": 0.5, "0": 0.5})
    assert weigh("Tiêu chí ", early, ": đạt.\nĐiểm:", verdict, "/", late)[0] == pytest.approx(4.3)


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

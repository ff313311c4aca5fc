import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vivid_exp.core.requests import Reply
from vivid_exp.core.transcripts import Answer, Status
from vivid_exp.scoring.answers import read_answer

OK, CUT = Status.OK, Status.CUT_IN_REASONING


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (Reply("<think>có lẽ A</think>C"), Answer(OK, "C", "có lẽ A")),
        (Reply("\ufeff<think>có lẽ A</think>C"), Answer(OK, "C", "có lẽ A")),
        (Reply("có lẽ A</think>\n\nC"), Answer(OK, "C", "có lẽ A")),
        (Reply("[THINK]hừm[/THINK]C"), Answer(OK, "C", "hừm")),
        (Reply("<|channel>thought\nhừm<channel|>C"), Answer(OK, "C", "hừm")),
        (Reply("C", reasoning="có lẽ A"), Answer(OK, "C", "có lẽ A")),
        (Reply("<think>hừm</think> <answer>C</answer>"), Answer(OK, "C", "hừm")),
        (Reply("<think>Đáp án là B, nhưng", cut_off=True), Answer(CUT, "", "Đáp án là B, nhưng")),
        (Reply("Đáp án là B", cut_off=True, starts_in_reasoning=True), Answer(CUT, "", "Đáp án là B")),
        (Reply("", reasoning="hừm", cut_off=True), Answer(CUT, "", "hừm")),
        (Reply("", cut_off=True), Answer(CUT)),
        (Reply("<think>hừm</think>Nghĩa là", cut_off=True), Answer(Status.TRUNCATED, "Nghĩa là", "hừm")),
        (Reply(" \n"), Answer(Status.EMPTY)),
        (Reply("", refusal="No."), Answer(Status.REFUSED)),
        (Reply("None"), Answer(OK, "None")),
    ],
)
def test_reasoning_is_kept_apart(reply, expected):
    assert read_answer(reply) == expected


@pytest.mark.parametrize(
    "form",
    [
        "analysis{}assistantfinal{}",
        "<|channel|>analysis<|message|>{}<|end|><|start|>assistant<|channel|>final<|message|>{}<|return|>",
        *(f"<{tag}>{{}}</{tag}>{{}}" for tag in ("seed:think", "mm:think", "ifm|think_fast", "think:6124c78e")),
        *(f"<{tag}>{{}}</{tag}>{{}}" for tag in ("thought", "thinking", "reasoning")),
        "<|START_THINKING|>{}<|END_THINKING|><|START_RESPONSE|>{}<|END_RESPONSE|>",
        "Here is my thought process: {} Here is my response: {}",
        "◁think▷{}◁/think▷{}",
        "<|open|>think<|sep|>{}<|close|>think<|sep|><|open|>response<|sep|>{}<|close|>response<|sep|>",
        "<|plamo:begin_think:plamo|>{}<|plamo:end_think:plamo|>{}",
        "to=self<|message|>{}<|eom|><|start|>assistant to=user<|message|>{}<|eot|>",
        "<|content_thinking|>{}<|end_message|><|message_model|><|content_text|>{}<|end_message|>",
        "<think>{}</think>\n<response>\n{}\n</response>",
    ],
)
def test_every_familys_reasoning_is_private(form):
    assert read_answer(Reply(form.format("Score: 1", "Biết ơn."))) == Answer(OK, "Biết ơn.", "Score: 1")
    assert read_answer(Reply(form.partition("{}")[0] + "Score: 1", cut_off=True)) == Answer(CUT, "", "Score: 1")


@pytest.mark.parametrize(
    "text",
    [
        "Wrap it in `<think>` tags, then answer.",
        "Open it with <think> and close it with </think>. Then answer.",
        "Close it with `</think>`, then answer.",
        "For example:\n```\n<think>\nhừm\n</think>\n```\nThen answer.",
        "<think> and </think> wrap the reasoning.",
        "Mistral writes [THINK] first.",
        "Biết ơn.\n<reasoning>Vì thế.</reasoning>",
        *("Open it with <reasoning>.", "Close it with </reasoning>.", "analysis of it", "Here is my response: 4"),
    ],
)
def test_an_answer_that_speaks_of_a_marker_is_whole(text):
    assert read_answer(Reply(text)) == Answer(OK, text)
    assert read_answer(Reply(f"<think>Should I name `</think>`?</think>{text}")).text == text


def test_a_stop_string_ends_the_answer_and_not_the_reasoning():
    reply = Reply("<think>một\n\nhai</think>\n\nNghĩa đây.\n\nCâu: khác", cut_off=True)
    assert read_answer(reply, stop=["\n\n"]) == Answer(OK, "Nghĩa đây.", "một\n\nhai")


@pytest.mark.parametrize(
    "label",
    ["Kết luận:", "**Kết luận:**", "**Kết luận**:", "### Kết luận\n", unicodedata.normalize("NFD", "kết luận:")],
)
def test_steps_end_at_the_last_marker(label):
    answer = read_answer(Reply(f"Chưa kết luận: vội.\n{label} Biết ơn."), marker="Kết luận")
    assert (answer.status, answer.text) == (OK, "Biết ơn.")
    assert answer.reasoning.startswith("Chưa kết luận: vội.")


def test_steps_without_a_marker():
    assert read_answer(Reply("Bước 1", cut_off=True), marker="Kết luận") == Answer(CUT, "", "Bước 1")
    assert read_answer(Reply("Biết ơn."), marker="Kết luận") == Answer(OK, "Biết ơn.", has_marker=False)


@pytest.mark.parametrize("marker", ["Final answer", "Final answer:", " Final answer： "])
def test_a_marker_is_found_with_or_without_its_colon(marker):
    assert read_answer(Reply("Two and two.\nFinal answer: 4"), marker=marker) == Answer(OK, "4", "Two and two.", True)


def test_emphasis_around_the_marker_and_the_answer_is_no_part_of_it():
    assert read_answer(Reply("So.\n**Final answer: -5**"), marker="Final answer").text == "-5"


def test_text_after_the_conclusion_does_not_replace_it():
    runs_on = Reply("Bước 1.\n\nKết luận: Biết ơn.\n\nCâu: khác\nKết luận: Hạn hẹp.", cut_off=True)
    assert read_answer(runs_on, ["\n\n"], "Kết luận") == Answer(OK, "Biết ơn.", "Bước 1.", True)
    assert read_answer(Reply("Kết luận: Biết ơn, ta kết luận: vậy."), marker="Kết luận").text.startswith("Biết ơn")


THOUGHTS = st.lists(st.sampled_from(["bí mật", "<think>", "`</think>`", "[THINK]", "Kết luận:", "\n"]) | st.text())


@given(THOUGHTS, st.text(st.characters(exclude_characters="<[")), st.booleans(), st.booleans())
def test_whatever_was_thought_only_what_follows_it_is_the_answer(thoughts, text, cut_off, opened_by_prompt):
    written = f"{'' if opened_by_prompt else '<think>'}{''.join(thoughts)}\n</think>{text}"
    answer = read_answer(Reply(written, cut_off=cut_off, starts_in_reasoning=opened_by_prompt))
    assert answer.text == text.strip()
    assert (answer.status in (OK, Status.TRUNCATED)) == bool(text.strip())


@given(THOUGHTS, st.booleans(), st.sampled_from([None, "Kết luận"]))
def test_an_answer_is_part_of_its_reply(parts, cut_off, marker):
    assert read_answer(Reply(text := "".join(parts), cut_off=cut_off), marker=marker).text in text

"""Reading which option a reply chooses."""

import json
import math
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vivid_exp.core.requests import Reply, Token
from vivid_exp.scoring.answers import read_answer
from vivid_exp.scoring.choice.reader import option_probabilities, read_choice
from vivid_exp.tasks.builtin.vivid import THEME_WORDS, TRAIT_WORDS

OPTIONS = [["他不想去"], ["to give away a secret"], ["Anh ấy mệt"], ["비가 온다"]]


def letter(reply, cut_off=False):
    chosen = read_choice(read_answer(Reply(reply, cut_off=cut_off)).text, "ABCD", OPTIONS, cut_off=cut_off)
    return chosen and "".join("ABCD"[place] for place in chosen)


def numbers(reply, labels, several=False):
    keys = [str(number) for number in range(1, len(labels) + 1)]
    chosen = read_choice(reply, keys, [(name, *words) for name, words in labels.items()], several)
    return None if chosen is None else sorted(place + 1 for place in chosen)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("정답은 C입니다", "C"),
        ("答案是C。", "C"),
        ("Ｃ", "C"),
        ("<think>có lẽ A</think>C", "C"),
        ("có lẽ A</think>C", "C"),
        ("b", "B"),
        ("(d)", "D"),
        ("**B.** to give away a secret", "B"),
        ("Answer: c", "C"),
        ('{"answer": "D"}', "D"),
        ("$\\boxed{\\text{B}}$", "B"),
        ("我选B", "B"),
        *((reply, "B") for reply in ["I chose B.", "I chose option B.", "My answer was B."]),
        ("正确答案为：**D**", "D"),
        ("他不想去。", "A"),
        ("【解析】A项太片面，B项与原文不符。\n【答案】C", "C"),
        ("Both A and B are tempting, as is D. <answer>C</answer>", "C"),
        ("A or B? \\boxed{C}", "C"),
        ("答案：（C）", "C"),
        ("Ans\u200bwer:\u2060 C", "C"),
        (unicodedata.normalize("NFD", "Đáp án: anh ấy mệt"), "C"),
    ],
)
def test_a_reply_that_is_an_option_or_states_one_is_read(reply, expected):
    assert letter(reply) == expected


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("A) oak : faux.\n\nRéponse : D", "D"),
        ("Đáp án: B. Loại (A), (C) và (D).", "B"),
        ("Đáp án: Câu trả lời là B", "B"),
        ("A good reading of this is B.", "B"),
        ("I think the answer is A because B is too literal.", "A"),
        ("The answer is not A. It is C.", "C"),
        ("Not A, but B.", "B"),
        ("A is wrong. B is wrong. C is correct.", "C"),
        ("Answer: A. Wait, actually the answer is D.", "D"),
        ("Answer: A\nOn reflection, my final answer is D.", "D"),
        ("A. 他不想去\nB. to give away a secret\nC. Anh ấy mệt\n\nAnswer: C", "C"),
        ("A. 他不想去\n\nExplanation:\nB. This is too literal.", "A"),
        ("B\n\nQuestion: another one?\nAnswer: D", "B"),
        ("C. 理由：A只是字面意思，B和D与对话无关。", "C"),
        ("A不对，B也不对，应选D。", "D"),
        ("选项A是字面意思，选项B无关。因此最恰当的是C。", "C"),
        ("A는 틀렸고 B가 정답입니다.", "B"),
        ("Tôi chọn B vì A sai.", "B"),
        ("Đáp án: B. A, C và D đều sai.", "B"),
        ("A là đáp án đúng.", "A"),
        ("Answer: A\nHold on, I was mistaken.\nAnswer: B", "B"),
        ("Answer: A\nThe subject is plural.\nAnswer: B", "B"),
        ("A\n\nWait, that is too literal. It's B.", "B"),
        ("The answer is A. Sorry, B is correct.", "B"),
        ("Đáp án: A. Khoan, tôi nhầm. Tôi chọn B.", "B"),
        ("Answer: B. Wait, let me check: A is too literal. Yes.", "B"),
        ("A和B都不通，只有选项D是对的。", "D"),
        ("The line AB is longest, so the answer is C.", "C"),
        ("C\n\n解析：如果只看字面，可能会选择A，但结合语境不是。", "C"),
        ("C\n\nExplanation: One might be tempted to choose A, but it is literal.", "C"),
        ("B\n\nGiải thích: nhiều người chọn A vì hiểu theo nghĩa đen.", "B"),
        ("B\n\nA is correct literally, but not here.", "B"),
        ("C。容易误选A，但那是字面意思。", "C"),
        ("Xét từng đáp án:\nA. Đây là nghĩa đen.\nB. Hợp ngữ cảnh.\n\nVậy chọn B.", "B"),
        ("逐一分析各个答案：\nA. 字面意思\nB. 符合语境\n\n所以选B。", "B"),
        ("The correct answer is **B**. It's figurative.\n\nThe other answers:\n- A: too literal\n- C: unrelated", "B"),
        ("**B**\n\nA는 맞지 않습니다.", "B"),
        ("가장 적절한 것은 B입니다. A는 정답이 아닙니다.", "B"),
        ("정답은 B입니다. 흔한 오답은 A입니다.", "B"),
        ("答案是B。常见的错误答案是A。", "B"),
        ("The answer is B. Some may think the answer is A, but that is literal.", "B"),
        ("Answer: B. If the speaker were sick, the answer would be D.", "B"),
        ("A: too literal. B: fits well. C: unrelated. So B.", "B"),
        ("The answer is B (not A).", "B"),
        ("答案是B，A、C、D均不符合。", "B"),
        ("答案：B，A是字面意思。", "B"),
        ("### Final Answer\n\n**B. to give away a secret**\n\nOption A is too literal.", "B"),
        ("A. This is literal.\nB. This fits.\nC. This is odd.\n\n**B**", "B"),
        ("Answer: A\n\nA. This fits.\nB. This is odd.", "A"),
        ("It means to give away a secret.", "B"),
    ],
)
def test_prose_is_never_read_as_another_option(reply, expected):
    assert letter(reply) in (expected, None)


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "tôi không chắc",
        *("The answer is C. difficile.", "Answer: D. H. Lawrence"),
        *("B ist falsch.", "Bではありません。", "Ответ: С", "الإجابة: ب", "A) oak : faux.\n\nRéponse : D"),
        "A或B",
        "答案是A或者C",
        "The answer is A or B.",
        "answer: a or b",
        "A 또는 B",
        "A/B",
        "Đáp án: A, B",
        "E",
        "Answer: E. A is too literal.",
        "It is not B.",
        "A cat is a small animal.",
        "Vitamin C's effect and plan-B thinking",
        "A. to give away a secret",
        "A. 他不想去\nB. to give away a secret\nC. Anh ấy mệt",
        "A. This one is literal.\nB. This one is odd.",
        "B is possible. So is C.",
        "Is it B?",
        *("Answer: AC", "【答案】AC", "答案：A、C <eoa>", "Answer: A, C because both fit", "Answer: A and C", "AC"),
        "Answer: A. Wait, no, A is wrong.",
        "Answer: A. Hold on, B could fit too.",
        "选项A似乎可以。\n【答案】无法确定",
        "Đáp án: A, B đều đúng",
        "Answer: A, or B if he is joking",
    ],
)
def test_what_is_in_no_form_needs_a_follow_up(reply):
    assert letter(reply) is None


@pytest.mark.parametrize("reply", ["C, A", "<answer>A, C</answer>", "B不对。答案：A和C"])
def test_several_letters(reply):
    assert read_choice(reply, "ABCD", OPTIONS, several=True) == {0, 2}


def test_no_real_answer_is_misread_and_few_need_a_follow_up(real_data):
    rows = list(map(json.loads, (real_data / "gaokao/replies.jsonl").read_bytes().splitlines()))
    assert len(rows) == 304
    read = [(letter(row["reply"]), row["recorded_answer"]) for row in rows]
    assert [pair for pair in read if pair[0] not in (pair[1], None)] == []
    assert sum(ours is None for ours, _ in read) <= 0.1 * len(rows)


def test_a_cut_reply_counts_only_where_it_has_already_answered():
    assert letter("<think>Đáp án là B, nhưng", cut_off=True) is None
    assert letter("Let us first look at option A, which", cut_off=True) is None
    assert letter("Answer: B\nThe speaker plainly", cut_off=True) == "B"


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("3", [3]),
        ("3.0", None),
        ("Chủ đề 3. Phê phán", [3]),
        ("Đáp án: 6 (Bài học cuộc sống)", [6]),
        (unicodedata.normalize("NFD", "Tình yêu"), [1]),
        ("work nature", [4]),
        ("Câu có 2 vế, thuộc loại 5.", None),
        ("Khác", [7]),
        ("3\n\nCâu: Ăn cháo đá bát\nĐáp án: 5", None),
        ("Câu này thuộc chủ đề **3. Phê phán**.\n\nGiải thích:\n1. Con ếch\n2. Cái giếng", None),
        ("3. Vì câu này chê người lười.", None),
        ("1.", [1]),
        ("Để xác định chủ đề:\n1. **Nghĩa đen**: con ếch ngồi", None),
        ("Tinh yeu", None),
        ("Câu này nói về người khác.", None),
        ("8", None),
        ("12", None),
        ("-1", None),
        ("3.5", None),
        ("3 hoặc 5", None),
        ("1. Tình yêu\n2. Đức tính tốt\n3. Phê phán", None),
    ],
)
def test_a_theme_by_number_or_name(reply, expected):
    assert numbers(reply, THEME_WORDS) == expected


@pytest.mark.parametrize(
    ("options", "reply", "expected"),
    [
        ("the a an", "A", {0}),
        ("O AB A", "Answer: A", None),
        ("2 3 4", "The answer is 2.", {0}),
        ("2 3 4", "The answer is -2", None),
        ("2 3 4", "The answer is 2.5", None),
        ("2 3 4", "The answer is 2,000", None),
        ("positive negative mixed", "Positive.", {0}),
        ("positive negative mixed", "This is not very positive.", None),
        ("positive negative mixed", "Non-negative", None),
    ],
)
def test_an_options_text_counts_only_whole(options, reply, expected):
    assert read_choice(reply, "ABC", [[text] for text in options.split()]) == expected


def test_accents_tell_labels_apart():
    assert [numbers(reply, {"ma": [], "má": []}) for reply in ("ma", "Má.", "mà")] == [[1], [2], None]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("1, 3.", [1, 3]),
        ("5,3,1", [1, 3, 5]),
        ("[2, 4]", [2, 4]),
        ("3 5", None),
        ("Đáp án: 4 và 2", [2, 4]),
        ("pragmatic; archaic", [2, 5]),
        ("Mỉa mai, 2", [2, 5]),
        ("Đáp án: 1 (hiểu theo mặt chữ), 3 (có 2 từ lạ).", None),
        ("- 2\n- 4", [2, 4]),
        ("2. Có từ cổ hoặc từ Hán Việt\n5. Có ý mỉa mai, châm biếm hoặc chê bai", [2, 5]),
        ("Đáp án: 2, 3. Không có 5.", None),
        ("2, 3.\n\nCâu: Ăn cháo đá bát\nĐáp án: 5.", None),
        ("2, 4.\n\nGiải thích: 2 đúng vì có từ cổ.", None),
        ("Đáp án:\n- **2**: có chữ Hán.\n\n- **4**: có kinh nghiệm.", None),
        ("Đáp án: 2, 4 vì câu có từ cổ, còn 1 và 3 thì không.", None),
        ("Đáp án: 2, 4 (không có 1, 3, 5).", None),
        ("Câu này có các đặc điểm:\n\n1. Từ cổ\n2. Tri thức dân gian", None),
        ("1\n2", [1, 2]),
        ("Các đặc điểm:\n1. Không\n2. Có\n3. Không\n4. Có\n5. Không", None),
        ("None of the above", []),
        ("None.", []),
        ("1, 6", None),
        ("1 hoặc 3", None),
        ("1. Nghĩa đen: có thể\n2. Từ cổ: hơi cổ", None),
    ],
)
def test_several_labels_in_any_order(reply, expected):
    assert numbers(reply, TRAIT_WORDS, several=True) == expected


def test_an_options_probability_is_that_of_all_its_spellings():
    top = tuple((text, math.log(p)) for text, p in {" A": 0.5, "B": 0.2, "A": 0.05, "An": 0.1}.items())
    assert option_probabilities(Token(" A", 0, top), "ABCD") == pytest.approx([0.55, 0.2, 0, 0])


@given(st.text("ABCDEab 12,.:()\n或答案是or*", max_size=40), st.booleans())
def test_a_choice_is_never_made_up(reply, several):
    chosen = read_choice(reply, "ABCD", OPTIONS, several) or ()
    assert all("ABCD"[place] in reply.upper() for place in chosen)
    assert several or len(chosen) <= 1


ANY_TEXT = st.text(
    st.sampled_from("ist falschではありませんили أو /-?") | st.characters(exclude_characters="ABCDabcd"), max_size=12
)


@given(st.sampled_from("ABCD"), st.sampled_from(["{}", "Answer: {}", "【答案】{}"]), ANY_TEXT, ANY_TEXT)
def test_no_text_around_a_choice_turns_it_into_another(key, form, before, after):
    assert letter(f"{before} {form.format(key)} {after}") in (key, None)

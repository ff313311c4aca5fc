"""How long the readers take on replies that are stuck in a loop, at 100,000 characters and at a million."""

import time
from contextlib import suppress

from measuring import report

from vivid_exp.core.requests import Reply
from vivid_exp.core.transcripts import Scale
from vivid_exp.scoring.answers import read_answer
from vivid_exp.scoring.choice.reader import read_choice
from vivid_exp.scoring.rubric.verdicts import Form, Unreadable, read_verdict
from vivid_exp.scoring.text.metrics import TextMetrics
from vivid_exp.scoring.text.numbers import read_number
from vivid_exp.tasks.builtin.vivid import ASPECTS

LOOPS = [
    *("1", "1 ", "1.", "3/5 ", " ", "\n", "*", '"', "“", "{", "[[", "```", "<think>", "<reasoning>", "if ", "A", "A "),
    *(
        "Score: 3\n",
        "Score: ",
        "Fluency: 3\n",
        "Fluency: good\n",
        '"Score: 3" ',
        "10점 만점에 3점\n",
        "총점 ",
        "1. 기준\n",
    ),
    *("11 ", "111,", "\\boxed{1}", "\\text{", "0.1(", "²", "½"),
    *("Answer: A\n", "A. x\n", "答案是", "The answer is fine, and it names 2 ideas. ", "Bài làm nêu đúng ý chính. "),
]
READERS = {
    "Verdict": lambda text: read_verdict(text, Form(Scale(0, 5), "Điểm tổng", aspects=ASPECTS)),
    "Number": lambda text: read_number(text, decimal_comma=False),
    "Words": TextMetrics(None).words,
    "Option": lambda text: read_choice(text, "ABCD", [["one"], ["two"], ["three"], ["four"]]),
    "Labels": lambda text: read_choice(text, "1234", [["one"], ["two"], ["three"], ["four"]], several=True),
}


def seconds(read, loop, size):
    reply, start = Reply(loop * (size // len(loop))), time.process_time()
    with suppress(Unreadable):
        read(read_answer(reply, marker="Kết luận").text)
    return time.process_time() - start


if __name__ == "__main__":
    for name, read in READERS.items():
        slowest, loop = max((seconds(read, loop, 1_000_000), loop) for loop in LOOPS)
        growth = slowest / seconds(read, loop, 100_000)
        result = f"{slowest:.2f} s for a million characters of {loop!r}, {growth:.0f} times that for a tenth"
        report(name, result, "1 s", slowest < 1)

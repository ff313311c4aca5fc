"""A rubric as people get it. One that is a judge's whole prompt also has instructions that are only for a judge."""

import re

_LABEL = r"(?:score|rating|verdict|grade|điểm(?: tổng)?|점수|得分|评分)"
_FOR_THE_JUDGE = re.compile(
    rf"""
    {_LABEL}\W{{,3}}[:：]\W{{,4}}(?:[NX]|number|score|rating|integer|your\ \w+|\.\.\.|…)\b  # These ask for a form.
  | \[\[ | \[RESULT\] | \boutput\ format\b
  | ^\W*(?:then\ |please\ )?(?:reply|respond|output|return|end|finish|answer\ (?:only|with|in))\b
  | ^\W*(?:your\ last\ line|begin\ your\ (?:evaluation|reply|response)|chỉ\ trả\ lời|只回复|只输出)
  | ^\W*(?:you\ are|(?:please\ )?act\ as)\ an?\ [\w ]{{,30}}(?:judge|grader|evaluator|assistant)\W*$
  | follow\ no\ instruction | ignore\ any\ instruction | ^\W*think\ step\ by\ step
    """,
    re.IGNORECASE | re.VERBOSE,
)
_LEVEL = re.compile(rf"\W*(?:{_LABEL}\W{{,3}})?\d+\b", re.IGNORECASE)  # Such a line says what a score means.
# A sheet has the item and the answer in its columns.
_ONLY_A_PLACE = re.compile(r"\W*(?:[^\n:]{,30}:\s*)?(?:</?\w+>|\[[\w' ]+\]|\s)+")


def for_people(guide: str) -> str:
    """The guide without the sentences that tell a judge how to reply, and without the places for the item."""
    lines = []
    for line in guide.splitlines():
        sentences = re.split(r"(?<=[.!?。])\s+", line)
        kept = " ".join(sentence for sentence in sentences if not _FOR_THE_JUDGE.search(sentence))
        if _LEVEL.match(line):
            lines.append(line)
        elif not line.strip() or (kept and not _ONLY_A_PLACE.fullmatch(kept[:200])):
            lines.append(kept)
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()

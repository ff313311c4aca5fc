"""KOFFVQA: free-form Korean answers about a picture, judged against each question's own criteria."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import PurePath
from statistics import fmean
from typing import Any

from vivid_exp.config.settings import Settings
from vivid_exp.core.transcripts import Scale, Status, Transcript
from vivid_exp.data.spreadsheets import Rows, to_csv, to_xlsx
from vivid_exp.data.templates import Template
from vivid_exp.scoring.record import Record
from vivid_exp.scoring.rubric.rubric import Rubric
from vivid_exp.scoring.scorer import AnyScorer
from vivid_exp.tasks.free_answers import grading_of, judged_task
from vivid_exp.tasks.keys import RubricKeys
from vivid_exp.tasks.table import Definition
from vivid_exp.tasks.task import BenchmarkOutput, Task

_FACTOR = 10  # The benchmark reports ten times the mean score.


@lru_cache(maxsize=4096)
def passes_language_filter(answer: str) -> bool:
    import py3langid

    text = unicodedata.normalize("NFC", answer)
    wordless = all(c.isdigit() or c.isspace() or unicodedata.category(c)[0] == "P" or c in "$+<=>^`|~" for c in text)
    return bool(text.strip()) and (wordless or py3langid.classify(text)[0] == "ko")


def _rubric(template: Template, strategy: str, scale: Scale) -> Rubric:
    follow_up = (
        "다시 채점하지 마세요. 위에서 매긴 총점을 그대로 적고, 아직 매기지 않았다면 지금 매기세요. "
        "N은 0부터 10까지의 정수이며, 다음 한 줄만 쓰세요.\n{lines}"
    )
    return Rubric(template, strategy, scale, "10점 만점에 {}점", follow_up, itemised=True)


class _ReferenceFiles(BenchmarkOutput):
    """The three files of the reference tool."""

    def __init__(self, task: Task) -> None:
        settings, saved = task.settings, task.settings.task.predictions
        stem = PurePath(saved).stem.removesuffix("_gen") if saved else PurePath(str(settings.model.name)).name
        stem = re.sub(r"[^\w.-]+", "_", stem)[:60]
        self.file_names = [f"{stem}_gen.xlsx"]
        if task.judge and not settings.judge.baseline:
            self.file_names += [f"{stem}_eval.xlsx", f"{stem}_scores.csv"]

    def columns(self, transcript: Transcript) -> dict[str, Any]:
        return {"lang_filter": passes_language_filter(transcript.prediction)} if transcript.answer else {}

    def files(self, records: Sequence[Record]) -> dict[str, bytes]:
        all_answered = all(record.answer_status for record in records)
        contents = [to_xlsx([_answer_row(record, all_answered) for record in records])]
        if len(self.file_names) > 1:
            contents.append(to_xlsx([_answer_row(record, all_answered) | _verdict_row(record) for record in records]))
            contents.append(to_csv(_splits(records), encoding="utf-8"))
        return dict(zip(self.file_names, contents, strict=True))


def _answer_row(record: Record, all_answered: bool) -> dict[str, object]:
    row: dict[str, object] = {
        "index": int(record.id) if re.fullmatch(r"0|[1-9][0-9]{,8}", record.id) else record.id,
        "question": record.inputs["question"],
        "answer": record.inputs["reference"],
        **{group.replace("_", "-"): "; ".join(labels) for group, labels in record.groups.items()},
        "prediction": record.prediction,
    }
    if not all_answered:  # A lost request must not be read back as a blank answer, which scores 0.
        row["answer_status"] = (record.answer_status or record.status).value
    return row


def _verdict_row(record: Record) -> dict[str, object]:
    return {
        "review": "\n\n".join(filter(None, [record.judge_first_reply, record.judge_reply])) or None,
        "judge_score": record.score if record.verdicts else None,
        "lang_filter": record.benchmark_columns.get("lang_filter"),
        "score": record.score,
    }


def _splits(records: Sequence[Record]) -> Rows:
    labels = sorted({label for record in records for label in record.groups["category"]})
    splits = [(label, [record for record in records if label in record.groups["category"]]) for label in labels]
    is_complete = all(record.is_scored for record in records)
    rows = []
    for split, members in [("overall", records), *splits]:
        scores = [record.score for record in members if record.score is not None]
        counts = {} if is_complete else {"scored": len(scores), "total": len(members)}
        rows.append({"split": split, "score": _FACTOR * fmean(scores) if scores else None, **counts})
    return rows


_KEYS = RubricKeys(rubric={"cot": "judge.j2"}, scale=(0, 10), language="ko")
_JUDGED = judged_task(
    Definition(
        name="koffvqa",
        columns={"id": ("index", "id"), "question": "question", "reference": ("answer", "reference"), "image": "image"},
        inputs=["question"],
        groups=["category", "l2_category"],
        sample_file="koffvqa/sample.csv",
        answer_marker="최종 답변",
    ),
    _KEYS,
    replace(
        grading_of(_KEYS),
        display_factor=_FACTOR,
        guide_file="guide.j2",
        make_rubric=_rubric,
        disqualify=lambda answer: None if passes_language_filter(answer) else Status.WRONG_LANGUAGE,
    ),
    audit_wording=None,  # Its references are grading criteria.
)


def _build(settings: Settings, users_scorers: Sequence[AnyScorer]) -> Task:
    task = _JUDGED.build(settings, users_scorers)
    return replace(task, output=_ReferenceFiles(task))


KOFFVQA = replace(_JUDGED, build=_build, strategies=("zero_shot", "cot"))

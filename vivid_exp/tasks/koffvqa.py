"""KOFFVQA: free-form Korean answers about a picture, judged against each question's own criteria."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from vivid_exp.judging.judge import Judge
from vivid_exp.judging.rubric import Rubric
from vivid_exp.kinds.judged import JudgedTask
from vivid_exp.report.sheets import to_csv, to_xlsx
from vivid_exp.templates import Template
from vivid_exp.types import ANSWERED, Record, Status


def passes_language_filter(answer: str) -> bool:
    import py3langid

    text = unicodedata.normalize("NFC", answer)
    wordless = all(c.isdigit() or c.isspace() or unicodedata.category(c)[0] == "P" or c in "$+<=>^`|~" for c in text)
    return bool(text.strip()) and (wordless or py3langid.classify(text)[0] == "ko")


class Koffvqa(JudgedTask):
    name = "koffvqa"
    columns = {
        "id": ("index", "id"),
        "question": "question",
        "reference": ("answer", "reference"),
        "image": "image",
    }
    groups = ("category", "l2_category")
    inputs = ("question",)
    strategies = ("zero_shot", "cot")
    answer_marker = "최종 답변"
    rubric = {"cot": "judge.j2"}
    scale, bounds = (0, 10), (0, 100)
    reference_is_an_answer = False
    sample_file = "koffvqa/sample.csv"

    def make_rubric(self, template: Template, strategy: str) -> Rubric:
        reminder = "짧게 쓰세요. 마지막 줄은 반드시 “10점 만점에 N점”이어야 하며, N은 0부터 10까지의 정수입니다."
        return Rubric(template, strategy, self.points, "10점 만점에 {}점", reminder, itemised=True)

    async def grade(self, record: Record, judge: Judge | None) -> None:
        if record.answer:
            record.details["lang_filter"] = passes = passes_language_filter(record.answer.text)
            if judge and not passes and record.answer.status in ANSWERED:
                record.status, record.score = Status.WRONG_LANGUAGE, 0.0
                return
        await super().grade(record, judge)

    def figures(self, records: Sequence[Record]) -> dict[str, Any]:
        figures = super().figures(records)
        for out_of_10 in (figures["metrics"].get("mean", {}), figures.get("mean_range", {})):
            out_of_10 |= {part: 10 * value for part, value in out_of_10.items()}
        return figures

    def files(self, records: Sequence[Record], summary: dict[str, Any]) -> dict[str, bytes]:
        """The three files of the reference tool."""
        saved = self.settings.task.predictions
        stem = PurePath(saved).stem.removesuffix("_gen") if saved else PurePath(str(self.settings.model.name)).name
        stem = re.sub(r"[^\w.-]+", "_", stem)[:60]
        answers, verdicts = [], []
        all_answered = all(record.answer for record in records)
        for record in records:
            item, answer = record.item, record.answer
            answers.append(
                {
                    "index": int(item.id) if re.fullmatch(r"0|[1-9][0-9]{,8}", item.id) else item.id,
                    "question": item.fields["question"],
                    "answer": item.fields["reference"],
                    **{group.replace("_", "-"): "; ".join(item.groups[group]) for group in self.groups},
                    "prediction": answer and answer.text,
                    # A lost request must not be read back as a blank answer, which scores 0.
                    **({} if all_answered else {"answer_status": (answer or record).status.value}),
                }
            )
            verdicts.append(
                {
                    "review": record.verdicts[-1].reply.text if record.verdicts else None,
                    "judge_score": record.score if record.verdicts else None,
                    "lang_filter": record.details.get("lang_filter"),
                    "score": record.score,
                }
            )
        files = {f"{stem}_gen.xlsx": to_xlsx(answers)}
        if self.judge_rubric:
            files[f"{stem}_eval.xlsx"] = to_xlsx([own | more for own, more in zip(answers, verdicts, strict=True)])
            files[f"{stem}_scores.csv"] = to_csv(_splits(summary), encoding="utf-8")
        return files


def _splits(summary: dict[str, Any]) -> list[dict[str, Any]]:
    counts = () if summary["status"] == "complete" else ("scored", "total")
    return [
        {
            "split": split,
            "score": figures["metrics"].get("mean", {}).get("value"),
            **{name: figures["counts"][name] for name in counts},
        }
        for split, figures in [("overall", summary), *summary["groups"].get("category", {}).items()]
    ]

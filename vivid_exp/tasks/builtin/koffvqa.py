"""KOFFVQA: free-form Korean answers about a picture, judged against each question's own criteria."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from pathlib import PurePath

from vivid_exp.core.transcripts import Status, Transcript
from vivid_exp.data.spreadsheets import Rows, to_csv, to_xlsx
from vivid_exp.data.templates import Template
from vivid_exp.models.model import Models
from vivid_exp.scoring.rubric.rubric import Rubric
from vivid_exp.scoring.rubric.scorer import RubricKeys, RubricScorer
from vivid_exp.tasks.table import TableTask


@lru_cache(maxsize=64)
def passes_language_filter(answer: str) -> bool:
    import py3langid

    text = unicodedata.normalize("NFC", answer)
    wordless = all(c.isdigit() or c.isspace() or unicodedata.category(c)[0] == "P" or c in "$+<=>^`|~" for c in text)
    return bool(text.strip()) and (wordless or py3langid.classify(text)[0] == "ko")


class KoffvqaScorer(RubricScorer):
    display_factor, guide_file = 10, "guide.j2"

    def make_rubric(self, template: Template, strategy: str) -> Rubric:
        reminder = "짧게 쓰세요. 마지막 줄은 반드시 “10점 만점에 N점”이어야 하며, N은 0부터 10까지의 정수입니다."
        return Rubric(template, strategy, self.scale, "10점 만점에 {}점", reminder, itemised=True)

    def disqualifies(self, answer: str) -> Status | None:
        return None if passes_language_filter(answer) else Status.WRONG_LANGUAGE

    async def score(self, transcript: Transcript, models: Models) -> None:
        assert transcript.answer
        transcript.details["lang_filter"] = passes_language_filter(transcript.answer.text)
        await super().score(transcript, models)


class Koffvqa(TableTask):
    name = "koffvqa"
    columns = {"id": ("index", "id"), "question": "question", "reference": ("answer", "reference"), "image": "image"}
    groups = ("category", "l2_category")
    inputs = ("question",)
    strategies = ("zero_shot", "cot")
    answer_marker = "최종 답변"
    scorer_type, scorer_keys = KoffvqaScorer, RubricKeys(rubric={"cot": "judge.j2"}, scale=(0, 10), language="ko")
    audit_wording = None  # Its references are grading criteria.
    sample_file = "koffvqa/sample.csv"

    def files(self, transcripts: Sequence[Transcript]) -> dict[str, bytes]:
        """The three files of the reference tool."""
        saved = self.settings.task.predictions
        stem = PurePath(saved).stem.removesuffix("_gen") if saved else PurePath(str(self.settings.model.name)).name
        stem = re.sub(r"[^\w.-]+", "_", stem)[:60]
        answers, verdicts = [], []
        all_answered = all(transcript.answer for transcript in transcripts)
        for transcript in transcripts:
            item, answer = transcript.item, transcript.answer
            answers.append(
                {
                    "index": int(item.id) if re.fullmatch(r"0|[1-9][0-9]{,8}", item.id) else item.id,
                    "question": item.fields["question"],
                    "answer": item.fields["reference"],
                    **{group.replace("_", "-"): "; ".join(item.groups[group]) for group in self.groups},
                    "prediction": answer and answer.text,
                    # A lost request must not be read back as a blank answer, which scores 0.
                    **({} if all_answered else {"answer_status": (answer or transcript).status.value}),
                }
            )
            verdicts.append(
                {
                    "review": transcript.verdicts[-1].reply.text if transcript.verdicts else None,
                    "judge_score": transcript.score if transcript.verdicts else None,
                    "lang_filter": transcript.details.get("lang_filter"),
                    "score": transcript.score,
                }
            )
        files = {f"{stem}_gen.xlsx": to_xlsx(answers)}
        if self.scorer.samplings() and not self.settings.judge.baseline:
            files[f"{stem}_eval.xlsx"] = to_xlsx([own | more for own, more in zip(answers, verdicts, strict=True)])
            files[f"{stem}_scores.csv"] = to_csv(self._splits(transcripts), encoding="utf-8")
        return files

    def _splits(self, transcripts: Sequence[Transcript]) -> Rows:
        labels = sorted({label for own in transcripts for label in own.item.groups["category"]})
        splits = [(label, [own for own in transcripts if label in own.item.groups["category"]]) for label in labels]
        complete, rows = all(own.is_scored for own in transcripts), []
        for split, members in [("overall", transcripts), *splits]:
            scored = [own for own in members if own.is_scored]
            counts = {} if complete else {"scored": len(scored), "total": len(members)}
            rows.append(
                {"split": split, "score": self.scorer.metrics(scored)["mean"].value if scored else None, **counts}
            )
        return rows

"""Prompt4LLM-Eval (Kim et al., 2023): the tested model scores summaries, and people's ratings are the truth.

The data is SummEval's, as released for Eval4NLP 2023 or in full.
"""

import asyncio
import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from vivid_exp.config.settings import DownloadSettings, JudgeSettings, Settings
from vivid_exp.core.errors import ConfigError
from vivid_exp.core.files import cache_folder
from vivid_exp.core.text import digest, fold
from vivid_exp.core.transcripts import Answer, Item, Scale, Status, Transcript
from vivid_exp.data import hub
from vivid_exp.data.columns import Columns
from vivid_exp.data.containers import read_file
from vivid_exp.data.download import download
from vivid_exp.data.sampling import draw_sample
from vivid_exp.data.tables import Layout, Row, decode
from vivid_exp.models.model import Model
from vivid_exp.scoring.answers import read_answer
from vivid_exp.scoring.correlation import CorrelationScorer
from vivid_exp.scoring.record import Record
from vivid_exp.scoring.rubric.judge import FOLLOW_UPS, Judge, judge_sampling
from vivid_exp.scoring.rubric.rubric import Rubric
from vivid_exp.scoring.scorer import AnyScorer
from vivid_exp.tasks.prompts import Prompts
from vivid_exp.tasks.solvers import token_limit
from vivid_exp.tasks.table import DATA_SETTINGS, AnswerKey, Definition, TaskTable
from vivid_exp.tasks.task import BenchmarkOutput, Solver, Task
from vivid_exp.tasks.task_type import TaskType

ASPECTS = ("coherence", "consistency", "fluency", "relevance")
_DEV_RATINGS = "dev_summarization.zip"
_DEV_RATINGS_SHA256 = "72ae936274f933c6629fc9f3316c9eb882bb264e08918f7cf748146d51a6088e"
_USUAL_MAX_TOKENS = 512
_DEFINITION = Definition(
    name="summeval",
    columns={
        "id": "row_id",  # In the released files, `id` is the article's.
        "source": ("SRC", "source"),
        "summary": ("HYP", "summary"),
        "human": ("Score", "human"),
        "article": ("doc_id", "article", "id"),
        "system": ("model_id", "system_id", "system"),
        **{aspect: aspect for aspect in ASPECTS},
    },
    inputs=["source", "summary"],
    shared_by_copies=["source"],
    sample_file="summeval_sample.jsonl",
    has_splits=True,
)


def _open_table(settings: Settings) -> TaskTable:
    task, definition = settings.task, _DEFINITION
    if not (task.data or "").startswith(hub.PREFIX):
        split = task.split or "dev"
        if split not in ("dev", "train"):
            raise ConfigError(f"task.split cannot be {split}. Choose from: dev, train.")
        if split != "dev" and task.data and not task.data.lower().endswith(".zip"):
            raise ConfigError("task.split chooses a file inside the released zip. With this task.data, drop it.")
        layout = Layout(member=f"{split}_summarization.tsv", unquoted_header="SRC\tHYP")
        definition = replace(definition, layout=layout)
    return TaskTable(definition, settings, AnswerKey([]))


def _read_items(table: TaskTable) -> list[Item]:
    columns = table.columns
    listed = _ratings_in_their_file(table)
    items = []
    for item, row, overall in zip(table.items(), table.rows, listed, strict=True):
        ratings = _ratings(columns, row, overall)
        fields = {
            **item.fields,
            "article": columns.text(row, "article")
            if "article" in columns
            else digest(fold(item.fields["source"]))[:12],
            "system": columns.text(row, "system") if "system" in columns else "",
            **{name: repr(rating) for name, rating in ratings.items()},
        }
        items.append(replace(item, fields=fields, numeric=frozenset(ratings)))
    pairs = [f"{item.fields['article']}/{item.fields['system']}" for item in items]
    if "id" in columns or "system" not in columns or len(set(pairs)) < len(pairs):
        return items
    return [replace(item, id=pair) for item, pair in zip(items, pairs, strict=True)]


def _ratings_in_their_file(table: TaskTable) -> Sequence[str | None]:
    """Each row's rating, or None for each row if the table has the ratings itself."""
    columns, rows = table.columns, table.rows
    if not table.settings.task.ratings and ("human" in columns or all(aspect in columns for aspect in ASPECTS)):
        return [None] * len(rows)
    path, content = read_file(_ratings_path(table), "seg.scores")
    lines = decode(path, content, table.layout).rstrip().splitlines()
    if len(lines) != len(rows):
        raise ConfigError(f"{path} has {len(lines)} ratings, but {columns.table.path} has {len(rows)} rows.")
    return lines


def _ratings_path(table: TaskTable) -> Path:
    task = table.settings.task
    if task.ratings:
        return Path(task.ratings).expanduser()
    if not task.data:
        url = f"{task.download.url.rpartition('/')[0]}/{_DEV_RATINGS}"
        source = DownloadSettings(url, sha256=task.download.sha256 and _DEV_RATINGS_SHA256)
        return download(source, cache_folder(table.settings.cache_dir), "task.ratings")
    # Ratings go by position, so they are found unasked only for the zip, whose order is the released one.
    beside = Path(task.data).expanduser().with_name(_DEV_RATINGS)
    if task.data.lower().endswith(".zip") and beside.is_file():
        return beside
    raise ConfigError(
        f"{table.columns.table.path} has no ratings by people. Name their column with task.columns.human=NAME, or pass "
        f"task.ratings=PATH: {_DEV_RATINGS}, or a file with one rating a line."
    )


def _ratings(columns: Columns, row: Row, overall: str | None) -> dict[str, float]:
    def number(cell: str) -> float:
        try:
            if math.isfinite(rating := float(cell.replace(",", "."))):
                return rating
        except ValueError:
            pass
        raise columns.table.error(row, f"the rating {cell!r} is not a number.")

    aspects = {f"human_{name}": number(columns.cell(row, name)) for name in ASPECTS if name in columns}
    if overall is None and "human" in columns:
        overall = columns.cell(row, "human")
    return {"human": fmean(aspects.values()) if overall is None else number(overall), **aspects}


class _ModelAsJudge(Solver):
    follow_ups = FOLLOW_UPS

    def __init__(self, table: TaskTable, items: Sequence[Item], scale: Scale) -> None:
        settings, task = table.settings, table.settings.task
        self._settings, self._scale = settings, scale
        self._max_tokens = token_limit(table, _USUAL_MAX_TOKENS)
        self._asks = [ASPECTS] if task.joint else [(aspect,) for aspect in ASPECTS]  # Each is one request's aspects.
        self._as_a_judge = JudgeSettings(settings.model, None, task.aggregation, task.samples, task.constrain)
        variables = {name: name == "summary" for name in ("source", "summary", "aspects", "style", "low", "high")}
        self._prompts = Prompts(table, items, variables, self._show)
        self.sampling = judge_sampling(self._as_a_judge, self._rubric(ASPECTS), settings.seed, task.temperature)
        self.provenance = {"prompt": self._prompts.provenance()}

    def _show(self, item: Item, used: Collection[str]) -> dict[str, object]:
        """Where the data has only the mean of the aspects, an example shows that mean for each."""
        low, high, fields = self._scale.low, self._scale.high, item.fields
        ratings = {name: float(fields.get(f"human_{name}", fields["human"])) for name in ASPECTS}
        reference = {name: int(low + (rating - 1) / 4 * (high - low) + 0.5) for name, rating in ratings.items()}
        options = {"aspects": ASPECTS, "style": self._settings.task.style, "low": low, "high": high}
        return {**fields, **options, "reference": reference}

    def _rubric(self, aspects: Sequence[str]) -> Rubric:
        joint, scale = len(aspects) > 1, self._scale
        return Rubric(
            template=self._prompts.template,
            strategy=self._settings.prompt.strategy,
            scale=scale,
            verdict_line=None if joint else "Score: {}",
            aspects={aspect: (aspect.capitalize(),) for aspect in aspects} if joint else {},
            score_alias=None if joint else aspects[0],
            max_tokens=self._max_tokens,
        )

    def _judge(self, model: Model, aspects: Sequence[str]) -> Judge:
        return Judge(model, self._rubric(aspects), self._as_a_judge, "task")

    def check(self, model: Model) -> None:
        self._judge(model, ASPECTS).check()

    async def solve(self, blank: Transcript, model: Model | None) -> Transcript:
        assert model
        prompts = tuple(self._prompts.render(blank.item, aspects=aspects) for aspects in self._asks)
        judges = [self._judge(model, aspects) for aspects in self._asks]
        parts = await asyncio.gather(*(judge.grade(blank, text) for judge, text in zip(judges, prompts, strict=True)))
        verdicts = []
        for aspects, part in zip(self._asks, parts, strict=True):
            for verdict in part.verdicts:
                named = verdict.aspects or ({} if verdict.score is None else {aspects[0]: verdict.score})
                verdicts.append(replace(verdict, aspects=named))
        transcript = replace(blank, prompts=prompts, verdicts=tuple(verdicts))
        failures = [part.failure for part in parts if part.failure]
        if lost := [failure for failure in failures if failure.status is not Status.UNREADABLE_VERDICT]:
            return replace(transcript, failure=lost[0])
        lines = [
            f"[{', '.join(aspects)}] {read_answer(part.verdicts[-1].reply).text}"
            for aspects, part in zip(self._asks, parts, strict=True)
        ]
        transcript = replace(transcript, reply=verdicts[-1].reply, answer=Answer(Status.OK, "\n".join(lines)))
        if failures:
            return replace(transcript, failure=failures[0])
        return replace(transcript, given_score=fmean(part.value or 0.0 for part in parts))


class _ScoresFile(BenchmarkOutput):
    """The file has a line for each row of the data, so that it lines up with people's even under `limit`."""

    file_names = ("seg.scores",)

    def __init__(self, items: Sequence[Item]) -> None:
        self._ids = [item.id for item in items]

    def files(self, records: Sequence[Record]) -> dict[str, bytes]:
        scores: dict[str, list[float]] = {item_id: [] for item_id in self._ids}
        for record in records:
            if record.score is not None:
                scores[record.id].append(record.score)
        lines = (f"{fmean(repeats) if repeats else 'nan'}\n" for repeats in scores.values())
        return {self.file_names[0]: "".join(lines).encode()}


def _build(settings: Settings, users_scorers: Sequence[AnyScorer]) -> Task:
    if isinstance(settings.prompt.examples, str):
        raise ConfigError("summeval takes its examples from its own data. Give prompt.examples as a list of ids.")
    table = _open_table(settings)
    items = _read_items(table)
    if settings.prompt.shots and not all(1 <= float(item.fields["human"]) <= 5 for item in items):
        raise ConfigError("Examples need people's ratings on a scale of 1 to 5. Use prompt=zero_shot.")
    scale = Scale(1, 5) if settings.task.scale == 5 else Scale(0, 100)
    dataset = table.dataset(items, draw_sample(items, settings.limit, settings.seed))
    scorers = [CorrelationScorer(scale), *users_scorers]
    return Task("summeval", settings, dataset, _ModelAsJudge(table, items, scale), scorers, output=_ScoresFile(items))


SUMMEVAL = TaskType(
    "summeval",
    _build,
    (*DATA_SETTINGS, "ratings"),
    options=("split", "style", "scale", "joint", "aggregation", "samples", "constrain"),
    usual_options={"split": "dev"},
    takes_system=False,
)

"""Putting together the tasks whose answers are in the model's own words: `judged` and `checklist`."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from vivid_exp.config.settings import Settings
from vivid_exp.core.errors import ConfigError
from vivid_exp.core.grader_view import BASELINE, BASELINE_CONVERSATION, conversation_text
from vivid_exp.core.text import compose
from vivid_exp.core.transcripts import Item, Scale
from vivid_exp.data.checklists import checklist_text, read_checklist
from vivid_exp.data.columns import Columns
from vivid_exp.data.ratings import AGREEMENT_FILE, Sheets, read_kept_ratings
from vivid_exp.data.sampling import draw_sample
from vivid_exp.data.sheets import find_sheets, read_sheets
from vivid_exp.data.tables import Row
from vivid_exp.scoring.checklist import ChecklistScorer, checklist_declaration, checklist_guide
from vivid_exp.scoring.functions import MethodScorer, ScoreMethod
from vivid_exp.scoring.metrics import Declaration
from vivid_exp.scoring.pairwise import PairwiseScorer
from vivid_exp.scoring.rubric.judged import JudgeContext
from vivid_exp.scoring.rubric.scorer import Grading, RubricScorer
from vivid_exp.scoring.scorer import AnyScorer
from vivid_exp.scoring.text.numbers import has_decimal_comma, with_decimal_comma
from vivid_exp.tasks.audit import AuditWording, audit_task
from vivid_exp.tasks.conversations import Script, earlier_turns, read_items
from vivid_exp.tasks.keys import ChecklistKeys, FreeAnswerKeys, RubricKeys
from vivid_exp.tasks.prompts import Prompts, SystemPrompt, input_variables
from vivid_exp.tasks.saved_answers import Baseline
from vivid_exp.tasks.solvers import Chat, Conversation, OneTurn, Replay, marker_in_use, with_pattern
from vivid_exp.tasks.table import DATA_SETTINGS, AnswerKey, Definition, TaskTable
from vivid_exp.tasks.task import Dataset, Solver, Task, Unjudged
from vivid_exp.tasks.task_type import TaskType

log = logging.getLogger(__name__)

_SETTINGS = (*DATA_SETTINGS, "predictions", "ratings")
_USUAL_MAX_TOKENS = 512
_IN_ENGLISH = AuditWording()


def grading_of(keys: RubricKeys) -> Grading:
    source = keys.rubric or ""
    rubrics = {"zero_shot": source, "cot": source} if isinstance(source, str) else source
    scores = keys.grades.values()
    return Grading(
        {str(strategy): text for strategy, text in rubrics.items()},
        Scale(math.floor(min(scores)), math.ceil(max(scores))) if scores else Scale(*keys.scale),
        keys.aspects,
        grades=keys.grades,
        formulas=keys.formulas,
        pair_labels=keys.pair_labels or (),
        peoples_guide=keys.guide,
    )


def judged_task(
    definition: Definition,
    keys: RubricKeys,
    grading: Grading | None = None,
    method: ScoreMethod | None = None,
    audit_wording: AuditWording | None = _IN_ENGLISH,
) -> TaskType:
    """`grading` may say more than the keys can. There is no `audit_wording` where the references are not answers."""
    grading = grading or grading_of(keys)

    def build(settings: Settings, users_scorers: Sequence[AnyScorer]) -> Task:
        of_pairs = bool(settings.judge.baseline or settings.judge.audit_pairs or keys.baseline)
        _check_pairs(definition, settings, of_pairs)
        metrics = keys.metrics if settings.task.metrics is None else settings.task.metrics
        respell = with_decimal_comma if "numeric_match" in metrics and has_decimal_comma(keys.language) else None
        data = _read(definition, keys, settings, AnswerKey(_reference_role(definition), True, respell))
        scorers: list[AnyScorer] = []
        if of_pairs and settings.judge.model.chosen:
            scorers.append(PairwiseScorer(data.context, grading))
        elif keys.needs_judge and settings.judge.model.chosen:
            judge = RubricScorer(data.context, grading)
            scorers.append(MethodScorer(method, grading, judge) if method else judge)
        elif method and not keys.needs_judge:  # To score only the answers that need no judge would bias the mean.
            scorers.append(MethodScorer(method, grading, None))
        if metrics:
            from vivid_exp.scoring.text.scorer import TextScorer

            scorers.append(TextScorer(metrics, keys.language, data.items))
        scorers += users_scorers
        unjudged = None
        if not scorers:  # People cannot rate a pair of which one answer is missing.
            unjudged = Unjudged(grading.declaration(), {} if of_pairs else {"guide": grading.guide(data.context)})
        return _assemble(data, scorers, unjudged, audit_wording, keys.baseline)

    return _task_type(definition, build, (*_SETTINGS, "metrics"), keys.needs_judge)


def checklist_task(definition: Definition, keys: ChecklistKeys) -> TaskType:
    def build(settings: Settings, users_scorers: Sequence[AnyScorer]) -> Task:
        if settings.judge.baseline or settings.judge.audit_pairs:
            raise ConfigError(f"{definition.name} has no rubric to compare two answers by. Drop judge.baseline.")
        data = _read(definition, keys, settings, _Checklists(_reference_role(definition)))
        declaration = checklist_declaration(data.items)
        unjudged = Unjudged(declaration, {"guide": checklist_guide(data.context, keys.rubric or "")})
        scorers = [*users_scorers]
        if settings.judge.model.chosen:
            scorers.insert(0, ChecklistScorer(data.context, keys.rubric or "", declaration))
        return _assemble(data, scorers, None if scorers else unjudged, _IN_ENGLISH)

    return _task_type(definition, build, _SETTINGS, needs_judge=True)


def _task_type(
    definition: Definition,
    build: Callable[[Settings, Sequence[AnyScorer]], Task],
    settings: Sequence[str],
    needs_judge: bool,
) -> TaskType:
    return TaskType(
        definition.name, build, settings, needs_judge=needs_judge, scorers=definition.scorers, home=definition.home
    )


def _reference_role(definition: Definition) -> list[str]:
    return ["reference"] if "reference" in definition.columns else []


def _check_pairs(definition: Definition, settings: Settings, of_pairs: bool) -> None:
    if settings.judge.audit_pairs and not settings.judge.audit:
        raise ConfigError("judge.audit_pairs is for an audit. Add experiment=audit.")
    if settings.judge.baseline and not settings.judge.model.chosen:
        raise ConfigError("judge.baseline needs a judge to compare the answers. Add judge=PRESET.")
    if of_pairs and definition.answer_pattern:
        raise ConfigError("A pair compares whole answers, so a baseline takes no answer_pattern. Drop one.")
    if of_pairs and BASELINE in definition.columns:
        raise ConfigError(f"A pair uses the name {BASELINE} itself. In `columns`, choose another role.")


class _Checklists(AnswerKey):
    def __init__(self, further_roles: Sequence[str]) -> None:
        super().__init__(["checklist", *further_roles], may_be_lists=True)
        self._unknown_keys: set[str] = set()

    def read(self, columns: Columns, rows: Sequence[Row]) -> list[dict[str, str]]:
        found = []
        for row in rows:
            try:
                criteria, unknown_keys = read_checklist(columns.cell(row, "checklist"))
            except ValueError as fault:
                raise columns.table.error(row, f"the checklist {fault}.") from None
            for key in unknown_keys:
                self._warn_once(key, columns, row)
            further = {role: compose(columns.cell(row, role)) for role in self.roles[1:]}
            found.append({"checklist": checklist_text(criteria), **further})
        return found

    def _warn_once(self, key: str, columns: Columns, row: Row) -> None:
        if key not in self._unknown_keys:
            self._unknown_keys.add(key)
            problem = f"a criterion has the unknown key `{key}`, which changes neither the prompt nor the score."
            self.warnings.append(str(columns.table.error(row, problem)))
            log.warning("%s", self.warnings[-1])


@dataclass(frozen=True)
class _Data:
    table: TaskTable
    items: Sequence[Item]  # These are all of the table's, and not only the sample.
    system: SystemPrompt
    script: Script | None
    context: JudgeContext


def _read(definition: Definition, keys: FreeAnswerKeys, settings: Settings, key: AnswerKey) -> _Data:
    judge = settings.judge
    sees_images = keys.judge_sees_images if judge.images is None else judge.images
    if sees_images and "image" not in definition.columns:
        raise ConfigError(f"{definition.name} has no `image` among its columns, so its judge cannot see one.")
    table = TaskTable(
        definition, settings, key, takes_saved_answers=True, judge_sees_images=sees_images and judge.model.chosen
    )
    system = SystemPrompt(table)
    items, script = read_items(table, system)
    context = JudgeContext(
        definition.name, settings, table.folder, items[0], sees_images, keys.judge_system, keys.judge_max_tokens
    )
    return _Data(table, items, system, script, context)


def _assemble(
    data: _Data,
    scorers: Sequence[AnyScorer],
    unjudged: Unjudged | None,
    audit_wording: AuditWording | None,
    baseline: str | None = None,
) -> Task:
    """`baseline` names the task's own file of answers to compare with."""
    table, settings = data.table, data.table.settings
    if settings.judge.audit:
        return audit_task(table, data.items, scorers, audit_wording)
    if table.saved and unjudged:
        raise ConfigError("task.predictions with judge=none leaves nothing to do. Choose a judge.")
    declaration = unjudged.declaration if unjudged else scorers[0].declare([])
    rivals = None
    if declaration.of_pairs:
        rivals = Path(settings.judge.baseline) if settings.judge.baseline else table.path_of(str(baseline))
    dataset = _dataset(data, declaration)
    if rivals:
        dataset = _with_baseline(dataset, data, rivals)
    return Task(table.definition.name, settings, dataset, with_pattern(_solver(data), table), scorers, unjudged)


def _solver(data: _Data) -> Solver:
    table = data.table
    if table.saved:
        return Replay(table.saved, data.script, marker_in_use(table, None) if table.definition.home else None)
    if data.script:
        return Conversation(Chat(table, data.system, _USUAL_MAX_TOKENS, {}, None, data.items), data.script, table)
    data.system.messages(data.items[0])  # A fault in the template shows before any request.
    prompts = Prompts(table, data.items, input_variables(table, data.system))
    return OneTurn(Chat(table, data.system, _USUAL_MAX_TOKENS, {}, prompts, data.items), prompts)


def _dataset(data: _Data, declaration: Declaration) -> Dataset:
    """The sample is of all the items, or of those that a saved run answered, or of those that a saved sheet rates."""
    table, settings, saved = data.table, data.table.settings, data.table.saved
    sheets = _read_ratings(table, declaration)
    items, repeats = data.items, settings.repeats
    if saved:
        repeats = saved.match(items, table.definition.inputs, declaration.rating_form)
        items = (sheets and saved.rated_items(items, sheets)) or saved.answered_items(items)
    sample: Sequence[Item] = draw_sample(items, settings.limit, settings.seed)
    if saved and table.columns is saved.columns:
        sample = _with_copies_clustered(sample)
    dataset = table.dataset(data.items, sample)
    return replace(dataset, repeats=repeats, sheets=sheets)


def _with_copies_clustered(items: Sequence[Item]) -> Sequence[Item]:
    """A table of answers, such as a sheet, may hold several runs' answers to one item. Those are one draw."""
    keys = [(*item.fields.values(), *item.images) for item in items]
    if len(set(keys)) == len(keys) or any(item.cluster or item.turn for item in items):
        return items
    first_with = {key: item.id for key, item in reversed(list(zip(keys, items, strict=True)))}
    return [replace(item, cluster=first_with[key]) for key, item in zip(keys, items, strict=True)]


def _read_ratings(table: TaskTable, declaration: Declaration) -> Sheets | None:
    task = table.settings.task
    paths = [task.ratings] if task.ratings else []
    form = declaration.rating_form
    if not form:
        if paths or task.columns.get("rating"):
            raise ConfigError("People's ratings need a scale, and a function in `scorers` has none. Choose a judge.")
        return None
    if table.saved and table.saved.is_sheet:
        paths.append(str(table.saved.columns.table.path))
    files = find_sheets(paths)
    if files and files[0].name == AGREEMENT_FILE:
        return read_kept_ratings(files[0], form.scale)
    return read_sheets(files, form, table.layout)


def _with_baseline(dataset: Dataset, data: _Data, path: Path) -> Dataset:
    table, script = data.table, data.script
    baseline = Baseline(path, table.settings, table.usual_columns, table.layout)
    baseline.match(data.items, dataset.items, table.definition.inputs)

    def in_repeat(item: Item, repeat: int) -> Item:
        fields = {**item.fields, BASELINE: baseline.of(item, repeat)}
        if script and item.turn:
            answers = [baseline.of(turn, repeat) for turn in earlier_turns(item)]
            fields[BASELINE_CONVERSATION] = conversation_text(script.messages(item, answers))
        return replace(item, fields=fields)

    return replace(dataset, in_repeat=in_repeat, provenance={**dataset.provenance, "baseline": baseline.provenance()})

"""Any lm-eval task, bundled with it or from the user's folder, by name."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import JsonValue

from vivid_exp.config.settings import Settings
from vivid_exp.core.errors import ConfigError
from vivid_exp.core.files import SAMPLES_DIR
from vivid_exp.core.requests import Capability
from vivid_exp.core.text import digest, fold
from vivid_exp.core.transcripts import Item, Transcript
from vivid_exp.data.run_files import item_hashes
from vivid_exp.data.sampling import draw_sample
from vivid_exp.models.model import Model
from vivid_exp.scoring.record import Record
from vivid_exp.scoring.scorer import AnyScorer
from vivid_exp.tasks.lm_eval import loader
from vivid_exp.tasks.lm_eval.evaluation import Doc, Evaluation
from vivid_exp.tasks.lm_eval.requests import unapplied_options
from vivid_exp.tasks.lm_eval.scorer import LmEvalScorer
from vivid_exp.tasks.task import BenchmarkOutput, Dataset, Solver, Task
from vivid_exp.tasks.task_type import TaskType


class _Requests(Solver):
    """Sends the requests that lm-eval has built for an item's document."""

    def __init__(self, evaluation: Evaluation, docs: Mapping[str, Doc], settings: Settings, chat: bool) -> None:
        self._evaluation, self._docs = evaluation, docs
        # Each request brings its own sampling, so this one is only for the provenance.
        first = evaluation.requests(evaluation.first_docs[0])[0]
        self.sampling = first if first.continuation is None else replace(first, temperature=0.0)
        shots = sorted({task.get_config("num_fewshot") for task in evaluation.tasks.values()})
        self.provenance = {
            "options": {"chat_template": chat},
            "prompt": {
                "strategy": settings.prompt.strategy,
                "shots": shots[0] if len(shots) == 1 else shots,
                "template_sha256": digest([evaluation.instances[doc][0].args for doc in evaluation.first_docs]),
            },
        }

    def needs(self) -> set[Capability]:
        requests = [request for doc in self._evaluation.first_docs for request in self._evaluation.requests(doc)]
        return {need for request in requests for need in request.needs()}

    async def solve(self, blank: Transcript, model: Model | None) -> Transcript:
        assert model
        return await self._evaluation.ask(self._docs[blank.item.id], blank, model)


class _RawOutput(BenchmarkOutput):
    def __init__(self, evaluation: Evaluation, docs: Mapping[str, Doc]) -> None:
        self._evaluation, self._docs = evaluation, docs

    def columns(self, transcript: Transcript) -> dict[str, Any]:
        return {"doc_id": self._docs[transcript.item.id][1]}

    def files(self, records: Sequence[Record]) -> dict[str, bytes]:
        return self._evaluation.files()


def _read_items(evaluation: Evaluation, name: str) -> list[Item]:
    """The items of one of lm-eval's tasks, in the order of its documents. Their ids do not depend on that order."""
    task, is_subtask = evaluation.tasks[name], len(evaluation.tasks) > 1
    docs = list(task.eval_docs)
    fields = [{"input": loader.input_of(task, doc), "reference": str(task.doc_to_target(doc))} for doc in docs]
    has_ids = len({str(doc["id"]) for doc in docs if "id" in doc}) == len(docs)
    items, seen = {}, Counter[str]()
    for place in sorted(range(len(docs)), key=lambda place: fields[place]["reference"]):
        base = str(docs[place]["id"]) if has_ids else digest(fold(fields[place]["input"]))[:12]
        seen[base] += 1
        item_id = base if seen[base] == 1 else f"{base}-{seen[base]}"
        if is_subtask:
            items[place] = Item(f"{name}/{item_id}", fields[place], {"subtask": (name,)})
        else:
            items[place] = Item(item_id, fields[place])
    return [items[place] for place in sorted(items)]


def _build(settings: Settings, users_scorers: Sequence[AnyScorer]) -> Task:
    task, prompt = settings.task, settings.prompt
    if task.data not in (None, "sample") or prompt.template or prompt.examples or settings.repeats > 1:
        raise ConfigError(
            "An lm-eval task takes its data, template, examples and repeats from its YAML. Set them there."
        )
    if not task.name and not task.data:
        raise ConfigError("Name the task with task.name=NAME, or try the bundled sample with task.data=sample.")
    name, warnings = task.name or "sample_choice", []
    folder = Path(task.include_path).expanduser() if task.include_path else None
    if task.data:
        folder = SAMPLES_DIR / "lm_eval"
        warnings.append("The bundled sample is model-written: its scores mean nothing.")
    chat = task.chat_template
    if chat is None:
        chat = bool(not settings.model.is_local or settings.model.reasoning_room)
    with loader.as_lm_eval_would(name, settings.seed):
        evaluation = Evaluation(loader.by_name(name, folder, settings), chat, settings)
        by_task = {subtask: _read_items(evaluation, subtask) for subtask in evaluation.tasks}
    if ignored := {
        option for doc in evaluation.first_docs for option in unapplied_options(evaluation.instances[doc][0])
    }:
        warnings.append(f"These generation settings of the task are not applied: {', '.join(sorted(ignored))}.")

    docs = {item.id: (subtask, place) for subtask, items in by_task.items() for place, item in enumerate(items)}
    data: dict[str, JsonValue] = {
        "path": str(Path(folder or "lm_eval") / name),
        "items": sum(map(len, by_task.values())),
        **item_hashes((item.id, item.fields.values()) for items in by_task.values() for item in items),
    }
    sample = [item for items in by_task.values() for item in draw_sample(items, settings.limit, settings.seed)]
    return Task(
        name,
        settings,
        Dataset(sample, {"data": data}, repeats=1, warnings=warnings),
        _Requests(evaluation, docs, settings, chat),
        [LmEvalScorer(name, evaluation, docs), *users_scorers],
        output=_RawOutput(evaluation, docs),
    )


LM_EVAL = TaskType(
    "lm_eval",
    _build,
    ("name", "data", "include_path", "run_unsafe_code"),
    options=["chat_template"],
    strategies=("own", "zero_shot", "few_shot"),
    takes_system=False,
)

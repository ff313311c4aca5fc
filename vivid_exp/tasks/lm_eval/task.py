"""Any lm-eval task, bundled with it or from the user's folder, by name."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import JsonValue

from vivid_exp.config.settings import Settings
from vivid_exp.core.errors import ConfigError
from vivid_exp.core.files import SAMPLES_DIR
from vivid_exp.core.requests import Capability, Request
from vivid_exp.core.text import digest, fold
from vivid_exp.core.transcripts import Item, Transcript
from vivid_exp.data.run_files import item_hashes
from vivid_exp.data.sampling import draw_sample
from vivid_exp.models.model import Model
from vivid_exp.scoring.scorer import TaskContext
from vivid_exp.tasks.lm_eval import loader
from vivid_exp.tasks.lm_eval.evaluation import Doc, Evaluation
from vivid_exp.tasks.lm_eval.requests import unapplied_options
from vivid_exp.tasks.lm_eval.scorer import LmEvalScorer
from vivid_exp.tasks.task import Task


class LmEvalTask(Task):
    name = "lm_eval"
    data_settings = ("name", "data", "include_path", "run_unsafe_code")
    options = ("chat_template",)
    scorer_type = LmEvalScorer
    strategies = ("own", "zero_shot", "few_shot")

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        task, model = settings.task, settings.model
        if (
            task.data not in (None, "sample")
            or settings.prompt.template
            or settings.prompt.examples
            or settings.repeats > 1
        ):
            raise ConfigError(
                "An lm-eval task takes its data, template, examples and repeats from its YAML. Set them there."
            )
        if not task.name and not task.data:
            raise ConfigError("Name the task with task.name=NAME, or try the bundled sample with task.data=sample.")
        self.name, self._folder = (
            task.name or "sample_choice",
            task.include_path and Path(task.include_path).expanduser(),
        )
        if task.data:
            self._folder = SAMPLES_DIR / "lm_eval"
            self.warnings.append("The bundled sample is model-written: its scores mean nothing.")
        self._chat = (
            bool(not model.is_local or model.reasoning_room) if task.chat_template is None else task.chat_template
        )
        with loader.as_lm_eval_would(self.name, settings.seed):
            loaded = loader.by_name(self.name, self._folder or None, settings)
            self._evaluation = Evaluation(loaded, self._chat, settings)
            self._docs: dict[str, Doc] = {}
            self._all = {name: self._read_items(name) for name in self._evaluation.tasks}
        self.items = [item for own in self._all.values() for item in draw_sample(own, settings.limit, settings.seed)]
        self.scorer = LmEvalScorer(TaskContext(self.name, settings), self._evaluation, self._docs)
        self._firsts = [self._docs[own[0].id] for own in self._all.values()]
        if ignored := {name for doc in self._firsts for name in unapplied_options(self._evaluation.instances[doc][0])}:
            self.warnings.append(
                f"These generation settings of the task are not applied: {', '.join(sorted(ignored))}."
            )

    def _read_items(self, name: str) -> list[Item]:
        task, several = self._evaluation.tasks[name], len(self._evaluation.tasks) > 1
        docs = list(task.eval_docs)
        fields = [{"input": loader.input_of(task, doc), "reference": str(task.doc_to_target(doc))} for doc in docs]
        has_ids = len({str(doc["id"]) for doc in docs if "id" in doc}) == len(docs)
        items, seen = {}, Counter[str]()
        for place in sorted(range(len(docs)), key=lambda place: fields[place]["reference"]):
            base = str(docs[place]["id"]) if has_ids else digest(fold(fields[place]["input"]))[:12]
            seen[base] += 1
            item_id = (f"{name}/" if several else "") + (base if seen[base] == 1 else f"{base}-{seen[base]}")
            items[place] = Item(item_id, fields[place], {"subtask": (name,)} if several else {})
            self._docs[item_id] = name, place
        return [items[place] for place in sorted(items)]

    def sampling(self) -> Request:
        """These settings are only for the provenance, because each request brings its own sampling."""
        first = self._evaluation.requests(self._firsts[0])[0]
        return first if first.continuation is None else replace(first, temperature=0.0)

    def needs(self) -> set[Capability]:
        return {need for doc in self._firsts for r in self._evaluation.requests(doc) for need in r.needs()}

    async def answer(self, transcript: Transcript, model: Model | None) -> None:
        assert model
        transcript.details["doc_id"] = self._docs[transcript.item.id][1]
        await self._evaluation.ask(self._docs[transcript.item.id], transcript, model)

    def files(self, transcripts: Sequence[Transcript]) -> dict[str, bytes]:
        return self._evaluation.files()

    def provenance(self) -> dict[str, JsonValue]:
        tasks, items = self._evaluation.tasks, [item for own in self._all.values() for item in own]
        shots = sorted({task.get_config("num_fewshot") for task in tasks.values()})
        return {
            "options": {"chat_template": self._chat},
            "data": {
                "path": str(Path(self._folder or "lm_eval") / self.name),
                "items": len(items),
                **item_hashes((item.id, item.fields.values()) for item in items),
            },
            "prompt": {
                "strategy": self.settings.prompt.strategy,
                "shots": shots[0] if len(shots) == 1 else shots,
                "template_sha256": digest([self._evaluation.instances[doc][0].args for doc in self._firsts]),
            },
        }

"""Any lm-eval task, bundled with it or from the user's folder, by name."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from vivid_exp.asking import Asker
from vivid_exp.data.sampling import draw_sample
from vivid_exp.errors import ConfigError
from vivid_exp.files import SAMPLES_DIR
from vivid_exp.harness import loading, metrics
from vivid_exp.harness.evaluation import Doc, Evaluation
from vivid_exp.harness.requests import unapplied_options
from vivid_exp.kinds.task import Task
from vivid_exp.settings import Settings
from vivid_exp.stats.summary import tally
from vivid_exp.text import digest, fold
from vivid_exp.types import Capability, Item, Record, Request


class LmEvalTask(Task):
    name = "lm_eval"
    inputs_taken = ("name", "data", "include_path", "run_unsafe_code")
    options_taken = ("chat_template",)
    strategies = ("own", "zero_shot", "few_shot")

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        task, model = settings.task, settings.model
        if task.data not in (None, "sample") or settings.prompt.template or settings.repeats > 1:
            raise ConfigError("An lm-eval task takes its data, template and repeats from its YAML. Set them there.")
        if not task.name and not task.data:
            raise ConfigError("Name the task with task.name=NAME, or try the bundled sample with task.data=sample.")
        self.name, self._folder = (
            task.name or "sample_choice",
            task.include_path and Path(task.include_path).expanduser(),
        )
        if task.data:
            self._folder = SAMPLES_DIR / "lm_eval"
            self.warnings.append("The bundled sample is model-written: its scores mean nothing.")
        self._chat = bool(model.hosted or model.reasoning_room) if task.chat_template is None else task.chat_template
        with loading.as_lm_eval_would(self.name, settings.seed):
            loaded = loading.by_name(self.name, self._folder or None, settings)
            self._evaluation = Evaluation(loaded, self._chat, settings)
            self._docs: dict[str, Doc] = {}
            self._all = {name: self._read_items(name) for name in self._evaluation.tasks}
        self.items = [item for own in self._all.values() for item in draw_sample(own, settings.limit, settings.seed)]
        self._firsts = [self._docs[own[0].id] for own in self._all.values()]
        if ignored := {name for doc in self._firsts for name in unapplied_options(self._evaluation.instances[doc][0])}:
            self.warnings.append(
                f"These generation settings of the task are not applied: {', '.join(sorted(ignored))}."
            )

    def _read_items(self, name: str) -> list[Item]:
        task, several = self._evaluation.tasks[name], len(self._evaluation.tasks) > 1
        docs = list(task.eval_docs)
        fields = [{"input": loading.input_of(task, doc), "reference": str(task.doc_to_target(doc))} for doc in docs]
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
        """For the record alone: each request brings its own."""
        first = self._evaluation.requests(self._firsts[0])[0]
        return first if first.continuation is None else replace(first, temperature=0.0)

    def needs(self) -> set[Capability]:
        return {need for doc in self._firsts for r in self._evaluation.requests(doc) for need in r.needs()}

    async def answer(self, record: Record, model: Asker | None) -> None:
        assert model
        record.details["doc_id"] = self._docs[record.item.id][1]
        await self._evaluation.ask(self._docs[record.item.id], record, model)

    def conclude(self, records: Sequence[Record]) -> None:
        samples = self._evaluation.score()
        for record in records:
            if record.answer and (own := samples.get(self._docs[record.item.id])):
                record.status = record.answer.status
                record.details["metrics"] = metrics.as_listed(metrics.of_one_item(own), self._task_of(record))
                record.score = next(iter(record.details["metrics"].values()), None)
        first = next(iter(self._metrics(records)), "") or next(iter(self._metrics(records[:1])), "accuracy")
        self.headline = first
        self.higher_is_better = self._task_of(records[0]).higher_is_better().get(first.partition(",")[0]) is not False
        self.bounds = (0, 1) if first == "accuracy" else None

    def _task_of(self, record: Record) -> Any:
        return self._evaluation.tasks[self._docs[record.item.id][0]]

    def _metrics(self, records: Sequence[Record]) -> dict[str, Any]:
        names = {self._docs[record.item.id][0] for record in records}
        result = self._evaluation.results.get("results", {}).get(names.pop() if len(names) == 1 else self.name, {})
        found = metrics.with_intervals(result, [r.details["metrics"] for r in records if "metrics" in r.details])
        found = metrics.as_listed(found, self._task_of(records[0]))
        first = next(iter(found), "")
        return {"accuracy": found[first], **found} if metrics.is_accuracy(first) else found

    def figures(self, records: Sequence[Record]) -> dict[str, Any]:
        figures = tally(records, None)
        scored = sum("metrics" in record.details for record in records)  # BLEU and its like give no item a score
        figures["counts"] |= {"scored": scored, "unscored": len(records) - scored}
        return figures | {"metrics": self._metrics(records)}

    def files(self, records: Sequence[Record], summary: dict[str, Any]) -> dict[str, bytes]:
        return self._evaluation.files()

    def provenance(self) -> dict[str, Any]:
        tasks, items = self._evaluation.tasks, [item for own in self._all.values() for item in own]
        shots = sorted({task.get_config("num_fewshot") for task in tasks.values()})
        content = digest(sorted(list(item.fields.values()) for item in items))
        return {
            "options": {"chat_template": self._chat},
            "data": {
                "path": str(Path(self._folder or "lm_eval") / self.name),
                "items": len(items),
                "content_sha256": content,
            },
            "prompt": {
                "strategy": self.settings.prompt.strategy,
                "shots": shots[0] if len(shots) == 1 else shots,
                "template_sha256": digest([self._evaluation.instances[doc][0].args for doc in self._firsts]),
            },
        }

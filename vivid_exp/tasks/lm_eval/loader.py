"""lm-eval's tasks, by name or from rows in memory, ready to build their requests."""

import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import datasets
import numpy
from lm_eval.api.task import ConfigurableTask
from lm_eval.tasks import TaskManager

from vivid_exp.config.settings import Settings
from vivid_exp.core.errors import ConfigError, suggest
from vivid_exp.core.text import fold

_SEED = 1234  # This is lm-eval's default seed for examples and numpy, so seed=0 gives its prompts.


class _InMemory(ConfigurableTask):  # type: ignore[misc]
    def __init__(self, docs: Sequence[Mapping[str, Any]], config: Mapping[str, Any]) -> None:
        self._docs = list(docs)
        super().__init__(config={**config, "test_split": "test", "num_fewshot": 0})

    def download(self, *_: Any) -> None:
        self.dataset = datasets.DatasetDict(test=datasets.Dataset.from_list(self._docs))


def from_docs(docs: Sequence[Mapping[str, Any]], config: Mapping[str, Any]) -> dict[str, Any]:
    return {"tasks": {config["task"]: _InMemory(docs, config)}}


@contextmanager
def as_lm_eval_would(name: str, seed: int) -> Iterator[None]:
    """Seed the global generators as lm-eval does, since tasks shuffle with them, and explain any error."""
    states = random.getstate(), numpy.random.get_state()
    random.seed(seed)
    numpy.random.seed((_SEED + seed) % 2**32)
    try:
        yield
    except ConfigError:
        raise
    except Exception as error:  # A task's own code, or its data set's download, may raise anything.
        raise ConfigError(f"lm-eval cannot load {name}: {type(error).__name__}: {str(error)[:600]}") from error
    finally:
        random.setstate(states[0])
        numpy.random.set_state(states[1])


def by_name(name: str, folder: Path | None, settings: Settings) -> dict[str, Any]:
    if folder and not folder.is_dir():
        raise ConfigError(f"task.include_path: there is no folder {folder}.")
    manager = TaskManager(include_path=folder, include_defaults=not folder)
    entry = manager.task_index.get(name)
    # The bundled tasks are slow to index, so that is done only for a group or a name that the folder lacks.
    if folder and (not entry or entry.kind.name == "GROUP"):
        manager = TaskManager(include_path=folder)
    if name not in manager.task_index:
        hint = suggest(name, manager.all_tasks)
        raise ConfigError(
            f"lm-eval has no task {name}. {hint if len(hint) < 500 else '`lm-eval ls tasks` lists them.'}"
        )
    loaded: dict[str, Any] = manager.load(name)
    for task in loaded["tasks"].values():
        _prepare(task, settings)
    return loaded


def _prepare(task: Any, settings: Settings) -> None:
    prompt = settings.prompt
    if getattr(task, "MULTIMODAL", False):
        raise ConfigError(f"{task.task_name} has images or sound, which the bridge does not carry. See task=FILE.yaml.")
    if getattr(task, "UNSAFE_CODE", False) and not settings.task.run_unsafe_code:
        raise ConfigError(f"{task.task_name} runs code that the model writes. To allow it: task.run_unsafe_code=true")
    if prompt.shots and task.get_config("num_fewshot") == 0:
        raise ConfigError(f"{task.task_name} is defined to take no examples. Use prompt=own.")
    shots = (task.get_config("num_fewshot") or 0) if prompt.strategy == "own" else prompt.shots
    task.set_config(key="num_fewshot", value=shots)
    task.set_fewshot_seed(seed=_SEED + settings.seed)
    if shots and hasattr(task, "sampler") and task.fewshot_cfg.samples is None:
        _keep_items_out_of_their_examples(task)


def input_of(task: Any, doc: Any) -> str:
    """The document's question and choices, without its answer."""
    text = "" if task.OUTPUT_TYPE == "loglikelihood_rolling" else task.doc_to_text(doc)
    choices = task.doc_to_choice(doc) if task.config.doc_to_choice is not None else []
    asked = "\n".join(map(str, [*([text] if isinstance(text, str) else []), *choices]))
    return asked or str(task.doc_to_target(doc))  # A text that is scored with no context is its own input.


def _keep_items_out_of_their_examples(task: Any) -> None:
    """Keep an item out of its own examples. lm-eval allows it without a `fewshot_split`, and always allows copies."""
    build, draw = task.fewshot_context, task.sampler.sample

    def context(doc: Any, **options: Any) -> Any:
        asked = fold(input_of(task, doc))

        def sample(n: int, **more: Any) -> list[Any]:
            kept = [example for example in draw(n=n, **more) if fold(input_of(task, example)) != asked]
            spares = (spare for spare in task.sampler.df if spare not in kept and fold(input_of(task, spare)) != asked)
            while len(kept) < n:
                if (spare := next(spares, None)) is None:
                    raise ConfigError(f"{task.task_name} has too few different items for {n} examples.")
                kept.append(spare)
            return kept

        task.sampler.sample = sample
        return build(doc, **options)

    task.fewshot_context = context

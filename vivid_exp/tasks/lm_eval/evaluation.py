"""lm-eval's `evaluate`, in two halves. Between them the runner asks, so a lost request costs one item alone."""

import io
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import redirect_stderr
from dataclasses import replace
from typing import Any

from lm_eval.api.model import LM
from lm_eval.evaluator import evaluate
from lm_eval.utils import handle_non_serializable

from vivid_exp.config.settings import Settings
from vivid_exp.core.errors import RequestFailed, RunStopped
from vivid_exp.core.requests import Request
from vivid_exp.core.transcripts import Answer, Failure, Status, Transcript
from vivid_exp.models.model import Model, all_settled
from vivid_exp.tasks.lm_eval.requests import read_reply, to_request

Doc = tuple[str, int]  # A document is known by its task's name and its index in that task.
_RESAMPLES = 1000  # The bootstrap gives the standard errors of metrics that are not means.


class _Received(LM):  # type: ignore[misc]
    """Hands lm-eval what our backend gave, in the order of its requests."""

    def __init__(self, responses: Mapping[int, list[Any]]) -> None:
        super().__init__()
        self._responses = {instance: iter(draws) for instance, draws in responses.items()}

    def loglikelihood(self, requests: Sequence[Any]) -> list[Any]:
        return [next(self._responses[id(instance)]) for instance in requests]

    generate_until = loglikelihood_rolling = loglikelihood


class Evaluation:
    def __init__(self, loaded: Mapping[str, Any], chat: bool, settings: Settings) -> None:
        """`loaded` is as from `TaskManager.load`. With `chat`, prompts go through the model's chat template."""
        self.tasks, self._groups = loaded["tasks"], loaded.get("groups", {})
        self._chat, self._settings = chat, settings
        self.instances: dict[Doc, list[Any]] = defaultdict(list)
        self._responses: dict[Doc, list[list[Any]]] = {}
        self.results: dict[str, Any] = {}
        for name, task in self.tasks.items():
            # Requests are built for every document, so that no item's examples depend on `limit`.
            with redirect_stderr(io.StringIO()):  # This hides lm-eval's progress bar.
                task.build_all_requests(
                    apply_chat_template=chat,
                    fewshot_as_multiturn=chat,
                    chat_template=(lambda messages, **_: json.dumps(messages, ensure_ascii=False)) if chat else None,
                )
            for instance in task.instances:
                self.instances[name, instance.doc_id].append(instance)

    def requests(self, doc: Doc) -> list[Request]:
        return [to_request(instance, self._chat, self._settings) for instance in self.instances[doc]]

    @property
    def first_docs(self) -> list[Doc]:
        return [(name, 0) for name in self.tasks]

    async def ask(self, doc: Doc, blank: Transcript, model: Model, marker: str | None = None) -> Transcript:
        """The document's transcript. Its replies are also kept for `score`."""
        instances, requests = self.instances[doc], self.requests(doc)
        transcript = replace(blank, messages=requests[0].messages)
        # A likelihood is the same in every draw.
        draws = [
            (place, replace(request, sample=(transcript.repeat, draw) if request.continuation is None else ()))
            for place, request in enumerate(requests)
            for draw in range(instances[place].repeats)
        ]
        try:
            replies = await all_settled(model.ask(request) for _, request in draws)
        except RequestFailed as error:
            return replace(transcript, failure=Failure.of_request(error, Status.MODEL_FAILED))
        responses: list[list[Any]] = [[] for _ in instances]
        answers = []
        for (place, request), reply in zip(draws, replies, strict=True):
            response, answer = read_reply(instances[place], request, reply, self._settings.model.stop, marker)
            responses[place].append(response)
            answers.append(answer)
        self._responses[doc] = responses
        transcript = replace(transcript, reply=replies[0], answer=answers[0])
        if requests[0].continuation is not None:
            transcript = replace(transcript, likelihoods=tuple(reply.likelihood for reply in replies))
        if self.tasks[doc[0]].OUTPUT_TYPE == "multiple_choice":
            choices = self.tasks[doc[0]].doc_to_choice(instances[0].doc)
            likeliest = max(range(len(choices)), key=lambda place: responses[place][0])
            transcript = replace(transcript, answer=Answer(Status.OK, str(choices[likeliest])))
        return transcript

    def forget(self, doc: Doc) -> None:
        self._responses.pop(doc, None)

    def score(self) -> dict[Doc, list[dict[str, Any]]]:
        """lm-eval's samples, one for each filter, of the documents that have all their replies."""
        done: dict[str, list[int]] = defaultdict(list)
        for name, place in sorted(self._responses):
            done[name].append(place)
        if not done:
            return {}
        responses: dict[int, list[Any]] = {}
        for name, places in done.items():
            task = self.tasks[name]
            task.build_all_requests, task._instances = lambda **_: None, []
            for position, place in enumerate(places):
                for instance, draws in zip(self.instances[name, place], self._responses[name, place], strict=True):
                    # lm-eval numbers the documents in `samples` by their position.
                    instance.doc_id, responses[id(instance)] = position, draws
                    task._instances.append(instance)
        loaded = {
            "tasks": {name: task for name, task in self.tasks.items() if name in done},
            "groups": self._groups if len(done) == len(self.tasks) else {},
        }
        chosen = {name: places for name, places in done.items() if len(places) < len(self.tasks[name].eval_docs)}
        try:
            with redirect_stderr(io.StringIO()):
                self.results = evaluate(
                    _Received(responses),
                    loaded,
                    samples=chosen,
                    bootstrap_iters=_RESAMPLES,
                    confirm_run_unsafe_code=True,
                )
        except Exception as error:  # A task's own code may raise anything.
            raise RunStopped(f"lm-eval could not score the replies: {error!r}") from error
        samples = defaultdict(list)
        for name, logged in self.results["samples"].items():
            for sample in logged:
                samples[name, sample["doc_id"]].append(sample)
        return samples

    def files(self) -> dict[str, bytes]:
        """lm-eval's raw output, laid out as with --log_samples."""

        def dumped(value: object, indent: int | None = None) -> bytes:
            text = json.dumps(value, indent=indent, default=handle_non_serializable, ensure_ascii=False)
            return text.encode(errors="backslashreplace") + b"\n"

        results = dict(self.results)
        samples = results.pop("samples", {})
        files = {
            f"samples_{name.replace('/', '_')}.jsonl": b"".join(map(dumped, rows)) for name, rows in samples.items()
        }
        files |= {"results.json": dumped(results, indent=2)} if results else {}
        return {f"lm_eval/{name}": content for name, content in files.items()}

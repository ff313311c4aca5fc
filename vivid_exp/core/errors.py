"""Expected failures. Each message names the cause and the remedy, and is shown without a traceback."""

import difflib
from collections.abc import Iterable

from vivid_exp.core.requests import Capability

# These are the exit statuses.
COMPLETE = 0
BAD_INPUT = 2
INCOMPLETE = 3
WORSE = 4  # A run is shown worse than another, or a judge has failed its audit.
FINISHED = (COMPLETE, WORSE)

# For each capability, these say that a model lacks it, and what to do instead.
_LACKS: dict[Capability, tuple[str, str]] = {
    "images": (
        "takes no images",
        "Use a vision model, such as model=qwen3_vl_8b, model=smolvlm_256m or model=gpt_6_luna.",
    ),
    "logprobs": (
        "gives no token probabilities",
        "Use a local model or gpt_6_luna. Or drop `logprob`, for task.mode=chat, task.aggregation=direct or "
        "judge.aggregation=direct.",
    ),
    "likelihoods": (
        "gives no likelihoods",
        "Use a local model, or model=api on a vLLM server. Or have the answer written: task.mode=chat, "
        "or an lm-eval task whose output_type is generate_until.",
    ),
    "completions": (
        "takes only whole chat turns",
        "Use a local model, or model=api on a vLLM server. Or use task.chat_template=true, on a task without a "
        "gen_prefix.",
    ),
    "schemas": (
        "does not keep its replies to a JSON schema",
        "Drop `constrain=true`, or use another provider's model.",
    ),
    "constraints": ("cannot have its replies constrained", "Use a local model, or drop `constrain=true`."),
}


class ConfigError(Exception):
    """Bad configuration or input, found before anything is loaded or paid for."""


class NoModel(ConfigError):
    """Nothing names the model to test."""


class Unsupported(ConfigError):
    """A backend lacks what the task needs. The message says what would work."""

    def __init__(self, model: str, capability: Capability, detail: str = "") -> None:
        lack, remedy = _LACKS[capability]
        super().__init__(f"{model} {lack}. {detail}".strip() + f"\n{remedy}")


class ModelGone(ConfigError):
    """The check before a run found that the service does not have the model."""


class RequestError(Exception):
    """An attempt at a request has given no reply that can be used."""

    billed = False  # The service may have served the request all the same, and may charge for it.


class RunStopped(RequestError):
    """No further request can succeed. What was received is in the store."""


class ModelNotFound(RunStopped):
    """The service answered a request by saying that it has no such model."""


class RequestFailed(RequestError):
    """One request is lost for good; the others may succeed."""


class Filtered(RequestFailed):
    """The service's content filter blocked one request."""


def suggest(wrong: str, names: Iterable[str]) -> str:
    """A sentence that offers the nearest of `names`, or all of them when none is near."""
    by_folded = {name.casefold(): name for name in names}
    if nearest := difflib.get_close_matches(wrong.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[nearest[0]]}?"
    return f"Choose from: {', '.join(by_folded.values())}."


def missing_extra(what: str, extra: str) -> ConfigError:
    pins = "" if extra == "vllm" else " -c constraints.txt"  # vLLM pins its own dependencies.
    return ConfigError(
        f'{what} is not installed. With this environment active, run:\n  pip install -e ".[{extra}]"{pins}\n'
        f"in the checkout, or else install it again from its wheel or URL, as vivid-exp[{extra}]."
    )

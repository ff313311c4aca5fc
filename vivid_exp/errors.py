"""Expected failures. Each message names the cause and the remedy, and is shown without a traceback."""

import difflib
from collections.abc import Iterable


class ConfigError(Exception):
    """Bad configuration or input, found before anything is loaded or paid for."""


class NoModel(ConfigError):
    """Nothing names the model to test."""


class RunStopped(Exception):
    """No further request can succeed. What was received is in the store."""


class RequestFailed(Exception):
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
    return ConfigError(
        f"{what} is not installed. In the vivid-exp checkout, with this environment active, run:\n"
        f'  pip install -e ".[{extra}]"' + ("" if extra == "vllm" else " -c constraints.txt")  # vLLM has its own pins
    )

"""The Python names of VIVID's reference package, on our runner.

That package's signatures are not published. So each `run_` function takes the flags of its `vivid-eval` command as
keyword arguments, such as `max_tokens` for `--max-tokens`, and returns the path of the file that it saved last.
"""

import os
import warnings
from collections.abc import Mapping, Sequence
from contextlib import redirect_stderr
from io import StringIO
from pathlib import Path

from vivid_exp.cli.vivid_eval import parse
from vivid_exp.cli.vivid_eval.steps import carry_out, safe_model_name, timestamp
from vivid_exp.config.composer import composer
from vivid_exp.core.errors import ConfigError
from vivid_exp.core.files import CONF_DIR
from vivid_exp.core.requests import Reply
from vivid_exp.core.text import compose
from vivid_exp.core.transcripts import Item, Scale
from vivid_exp.data.templates import Template
from vivid_exp.scoring.answers import read_answer
from vivid_exp.scoring.rubric.verdicts import Unreadable, read_score
from vivid_exp.tasks.builtin.vivid import ASPECTS, EXPLAIN
from vivid_exp.tasks.solvers import OneTurn

__all__ = [
    "build_few_shot_message",
    "build_judge_prompt",
    "build_zero_shot_message",
    "extract_number",
    "run_discriminate",
    "run_full_pipeline",
    "run_generate",
    "run_judge",
    "safe_model_name",
    "timestamp",
]


def run_generate(**flags: object) -> Path:
    return _run("generate", flags)


def run_judge(**flags: object) -> Path:
    return _run("judge", flags)


def run_discriminate(**flags: object) -> Path:
    return _run("discriminate", flags)


def run_full_pipeline(**flags: object) -> Path:
    return _run("full-pipeline", flags)


def _run(command: str, flags: Mapping[str, object]) -> Path:
    given = {f"--{name.replace('_', '-')}": own for name, own in flags.items() if own is not None and own is not False}
    try:
        with redirect_stderr(complaint := StringIO()):
            args = parse([command, *(flag if own is True else f"{flag}={own}" for flag, own in given.items())])
    except SystemExit:
        raise ConfigError(complaint.getvalue().strip().rpartition("error: ")[2]) from None
    environment = dict(os.environ)  # The command puts `api_key` there, and it must not outlive this call.
    try:
        if carry_out(args):
            warnings.warn("The run is incomplete. The same call again asks only for what is missing.", stacklevel=3)
    finally:
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
    return Path(args.written[-1])


def build_zero_shot_message(phrase: str) -> str:
    return _filled("zero_shot.j2", phrase=compose(phrase))


def build_few_shot_message(phrase: str, examples: Sequence[tuple[str, str]] | None = None) -> str:
    """`examples` are pairs of a phrase and its meaning. By default they are three bundled, model-written ones."""
    if examples is not None:
        shown = [{"phrase": compose(own), "reference": compose(meaning)} for own, meaning in examples]
        return _filled("few_shot.j2", phrase=compose(phrase), examples=shown)
    with composer() as configs:
        settings, _ = configs.compose(["model=smollm2_135m", "judge=none", "prompt=few_shot", "task.data=sample"])
    solver = EXPLAIN.load(settings).solver
    assert isinstance(solver, OneTurn)
    return solver.prompts.render(Item("", {"phrase": compose(phrase)}))


def build_judge_prompt(phrase: str, reference: str, prediction: str) -> str:
    return _filled("judge_aspect.j2", phrase=compose(phrase), reference=compose(reference), prediction=prediction)


def _filled(name: str, **values: object) -> str:
    constants = {"low": 0, "high": 5, "cot": False}
    return Template(CONF_DIR / "templates" / EXPLAIN.name / name, values, [], constants).render(**values)


def extract_number(text: str) -> float | None:
    """The overall score, from 0 to 5, that a judge's reply gives. None where it gives none, or could mean several."""
    try:
        return read_score(read_answer(Reply(text)).text, Scale(0, 5), ASPECTS, "Điểm tổng").score
    except Unreadable:
        return None

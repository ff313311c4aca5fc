"""The Python names of VIVID's reference package, on our runner.

That package's signatures are not published. So each `run_` function takes the flags of its `vivid-eval` command as
keyword arguments, such as `max_tokens` for `--max-tokens`, and returns the path of the file that it saved last.
"""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

from vivid_exp.cli.vivid_eval.flags import checked_flags
from vivid_exp.cli.vivid_eval.steps import carry_out, safe_model_name, timestamp
from vivid_exp.config.composer import composer
from vivid_exp.core.files import CONF_DIR
from vivid_exp.core.requests import Reply
from vivid_exp.core.text import compose
from vivid_exp.core.transcripts import Item, Scale
from vivid_exp.data.templates import Template
from vivid_exp.scoring.answers import read_answer
from vivid_exp.scoring.rubric.verdicts import Form, Unreadable, read_verdict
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
    ending = carry_out(checked_flags(command, flags))
    if ending.status:
        warnings.warn("The run is incomplete. The same call again asks only for what is missing.", stacklevel=3)
    return ending.path


def build_zero_shot_message(phrase: str) -> str:
    return _render_template("zero_shot.j2", phrase=compose(phrase))


def build_few_shot_message(phrase: str, examples: Sequence[tuple[str, str]] | None = None) -> str:
    """`examples` are pairs of a phrase and its meaning. By default they are three bundled, model-written ones."""
    if examples is not None:
        shown = [{"phrase": compose(example), "reference": compose(meaning)} for example, meaning in examples]
        return _render_template("few_shot.j2", phrase=compose(phrase), examples=shown)
    with composer() as configs:
        settings, _ = configs.compose(["model=smollm2_135m", "judge=none", "prompt=few_shot", "task.data=sample"])
    solver = EXPLAIN.load(settings).solver
    assert isinstance(solver, OneTurn)
    return solver.prompts.render(Item("", {"phrase": compose(phrase)}))


def build_judge_prompt(phrase: str, reference: str, prediction: str) -> str:
    return _render_template(
        "judge_aspect.j2", phrase=compose(phrase), reference=compose(reference), prediction=prediction
    )


def _render_template(name: str, **values: object) -> str:
    constants = {"low": 0, "high": 5, "cot": False}
    return Template(CONF_DIR / "templates" / EXPLAIN.name / name, values, [], constants).render(**values)


def extract_number(text: str) -> float | None:
    """The overall score, from 0 to 5, that a judge's reply gives. None where it gives none in a known form."""
    try:
        overall = read_verdict(read_answer(Reply(text)).text, Form(Scale(0, 5), "Điểm tổng", aspects=ASPECTS)).overall
    except Unreadable:
        return None
    return overall.score if overall else None

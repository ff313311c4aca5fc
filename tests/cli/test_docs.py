"""The manual's commands and links."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from helpers import RUN_PY, SAMPLES, last_folder, last_summary, last_sweep, scored_run, sweep_summaries
from openpyxl import load_workbook

from vivid_exp.cli import program as cli
from vivid_exp.cli import vivid_eval
from vivid_exp.cli.vivid_eval.steps import Ending
from vivid_exp.config.composer import composer
from vivid_exp.sweeps.overrides import expand

pytestmark = pytest.mark.usefixtures("quick_bootstrap")
ROOT = RUN_PY.parent
PAGES = {path: path.read_text(encoding="utf-8") for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])}
TEXT = "\n".join(PAGES.values()).replace("\\\n", " ")
TRIES = re.findall(r"^\| \[`([^`]+)`.*\| `(.*model=smol.*)` \|$", PAGES[ROOT / "README.md"], re.MULTILINE)
LINES = [
    *re.findall(r"^(?:\w+=\S+ )?python run\.py (.*)$", TEXT, re.MULTILINE),
    *(f"task={t} {own}" for t, own in TRIES),
]
COMMANDS = list({frozenset(words): words for words in (shlex.split(line, comments=True) for line in LINES)}.values())
OFFLINE = [words for words in COMMANDS if any(word.startswith("model=smol") for word in words)]
ON_RESULTS = [words for words in COMMANDS if words[0].isalpha()]
STUDY = [
    shlex.split(line) for line in re.findall(r"^python run\.py (.*)$", PAGES[ROOT / "docs/study.md"], re.MULTILINE)
]
OTHERS = [words for words in COMMANDS if words not in [*OFFLINE, *ON_RESULTS, ["--help"]]]


@pytest.fixture
def command(monkeypatch):
    """In this process, which has loaded torch and MLflow already."""

    def run(*words, program=cli):
        monkeypatch.setattr(sys, "argv", ["run.py", *words])
        return program._dispatch()

    monkeypatch.setattr("vivid_exp.sweeps.execution.track", lambda *_: None)
    return run


def test_the_commands_are_found():
    assert len(TRIES) >= 6
    assert min(len(OFFLINE), len(ON_RESULTS), len(OTHERS)) >= 6


@pytest.mark.slow
@pytest.mark.parametrize("words", OFFLINE, ids=lambda words: words[0])
def test_those_that_need_no_key_run(words, command):
    Path("data").symlink_to(SAMPLES)
    shorter = ["limit=4", "model.max_tokens=16", *["judge.model.max_tokens=16"] * ("judge=smollm2_135m" in words)]
    assert command(*words, *(own for own in shorter if own.partition("=")[0] not in str(words))) == 0
    assert all(own["counts"]["scored"] >= 2 for own in (sweep_summaries() if "-m" in words else [last_summary()]))


@pytest.mark.parametrize("words", OTHERS, ids=" ".join)
@pytest.mark.slow
def test_those_that_need_a_key_or_a_gpu_have_valid_settings(words):
    blanks = ["model.name=NAME", "model.base_url=http://localhost/v1"]
    given = [part for word in expand(words, "-m" in words) for part in {"-m": [], "...": blanks}.get(word, [word])]
    with composer() as configs:
        assert [configs.compose(job) for job in configs.jobs(given)]


@pytest.mark.slow
def test_those_on_saved_results_run(lab, command, capsys, monkeypatch):
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("builtins.input", lambda *_: "y")
    scored_run(lab, "m", [0, 1, 2, 3, 4, 5] * 3)
    first = last_folder()
    assert command("-m", *lab.args("model.name=m,other")) == 0
    Path("table.csv").write_text("auto,first,second\n" + "".join(f"{n % 5},{n % 4},{n % 3}\n" for n in range(30)))
    for words in (own for own in ON_RESULTS if own not in STUDY):
        line = shlex.join(words).replace("multirun/DATE/TIME", str(last_sweep()))
        line = line.replace("outputs/DATE/TIME", str(first)).replace("outputs/DATE", str(first.parent))
        assert command(*shlex.split(line.replace("http://HOST:5000", "sqlite:///own.db"))) == 0, line
        if words[0] == "sheet":
            fill("rater_a.xlsx", "rater_b.xlsx")
    assert "corrected" in capsys.readouterr().out.lower()


@pytest.mark.slow
def test_those_of_the_study_run_in_order(lab, serve, command, monkeypatch):
    """Its presets are pointed at loopback, and its judge's server moves as it does in the guide."""
    shutil.copytree(SAMPLES / "own", ".", dirs_exist_ok=True)
    task, moved = Path("explain.yaml").rename("study.yaml"), serve(lambda _: "Score: 2")
    lab.model.script, lab.judge.script = lambda call: f"{call.body['model']} says so.", lambda _: "Score: 2"
    for endpoint in (lab.model, lab.judge, moved):
        endpoint.listing.status = 404
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    ours = {
        "gpt_4o,qwen3_14b": f"gpt_4o,gpt_6_luna model.base_url={lab.model.url} judge.model.base_url={lab.judge.url}",
        "model=gpt_4o_mini": f"model=gpt_4o_mini model.base_url={lab.model.url}",
        "http://localhost:8000/v1": lab.judge.url,
        "http://localhost:8001/v1": moved.url,
    }
    for words in STUDY:
        line = re.sub("|".join(ours), lambda found: ours[found[0]], " ".join(words))
        assert command(*line.split()) == 0, line
        if words[0] == "sheet":
            fill("rater_a.xlsx", "rater_b.xlsx")
        if words[-1].endswith("=draft"):
            task.write_text(task.read_text(encoding="utf-8").replace("rubric: |\n", "rubric: |\n  Be strict.\n"))
    assert moved.take() == []
    assert "Small" in Path("paper/leaderboard.tex").read_text(encoding="utf-8")


def fill(*sheets):
    for name in sheets:
        book = load_workbook(name)
        header, *rows = book.worksheets[0].rows
        for number, row in enumerate(rows):
            row[[cell.value for cell in header].index("score")].value = number % 3
        book.save(name)


def test_those_of_vivid_eval_have_valid_flags(command, monkeypatch):
    monkeypatch.setattr("vivid_exp.cli.vivid_eval.steps.carry_out", lambda flags: Ending(flags.command, None))
    lines = re.findall(r"^vivid-eval (.*)$", TEXT, re.MULTILINE)
    assert len({command(*shlex.split(line, comments=True), program=vivid_eval) for line in lines}) == 4


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!http)([^)]+)\)", PAGES[page])):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)$", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]

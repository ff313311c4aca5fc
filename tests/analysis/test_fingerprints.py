"""What makes two runs the same."""

from copy import deepcopy
from dataclasses import asdict, fields
from pathlib import Path

import pytest
from helpers import SMALL_MODEL, task_file, write_csv

import vivid_exp
from vivid_exp import ConfigError
from vivid_exp.cli.commands import run_command
from vivid_exp.config import effects
from vivid_exp.config.settings import Settings
from vivid_exp.results.fingerprints import UNKNOWN, alike, differences, fingerprints_of


def every_setting(section=Settings(), prefix=""):  # noqa: B008
    for spec in fields(section):
        if spec.name in effects.NEUTRAL:
            yield from every_setting(getattr(section, spec.name), f"{prefix}{spec.name}.")
        else:
            yield prefix + spec.name


def declared(table, key):
    section, _, name = key.rpartition(".")
    return name in table[section.rpartition(".")[2]]


def changed(one, other):
    ours, theirs = (getattr(run, "summary", run)["provenance"]["fingerprints"] for run in (one, other))
    return {name for name in ours if differences(ours[name], theirs[name])}


def test_every_setting_that_is_not_declared_harmless_changes_a_fingerprint_and_so_does_a_forgotten_one(lab):
    provenance = lab.run().summary["provenance"]
    provenance["model"]["engine"] = provenance["judge"]["engine"] = "vllm"  # Hardware counts for local models only.
    before = fingerprints_of(provenance, "mean", None)
    forgotten = [
        f"{section}forgotten" for section in ("", "model.", "prompt.", "judge.", "judge.model.", "task.", "hardware.")
    ]
    for key in [*every_setting(), *forgotten]:
        edited = section = deepcopy(provenance)
        *path, name = ["settings", *key.split(".")]
        for step in path:
            section = section[step]
        section[name] = "another value"
        is_declared = any(declared(table, key) for table in (effects.NEUTRAL, effects.RESOLVED, effects.ABOUT_THE_RUN))
        assert (fingerprints_of(edited, "mean", None) == before) == is_declared, key


def test_only_real_settings_are_declared():
    defaults = asdict(Settings())
    for table in (effects.NEUTRAL, effects.RESOLVED, effects.ABOUT_THE_RUN):
        for section, names in table.items():
            assert names <= (defaults[section] if section else defaults).keys()


def of_both_models(changes):
    return {
        f"{key}.{name}": (value, {role})
        for key, role in (("model", "model"), ("judge.model", "judge"))
        for name, value in changes.items()
    }


# Each setting that a fingerprint has only by its effect, with a value and the fingerprints that this must change.
BY_EFFECT = {
    **of_both_models(
        {
            **{"name": "other", "revision": "v2", "temperature": 0.3, "ignores_temperature": "true", "max_tokens": 99},
            **{"reasoning_room": 7, "base_url": "OTHER", "same_as": "OTHER", "headers": "{X-Route: b}"},
            **{"extra_body": "{top_p: 0.5}", "chat_template_kwargs": "{enable_thinking: true}"},
        }
    ),
    "prompt.strategy": ("cot", {"prompt", "model"}),  # The steps get tokens of their own.
    "prompt.template": ("ask.j2", {"prompt"}),
    "prompt.system": ("Be brief.", {"prompt"}),
    "judge.strategy": ("zero_shot", {"judge"}),
    "judge.aggregation": ("sampling", {"judge"}),
    "judge.constrain": ("true", {"judge"}),
    "judge.template": ("rubric.j2", {"judge"}),
    "task.data": ("other.csv", {"data"}),
    "task.columns": ("{reference: Idiom_Proverb}", {"data"}),
    "task.temperature": (0.3, {"model"}),
    "task.max_tokens": (99, {"model"}),
}


@pytest.mark.slow
def test_each_setting_changes_the_fingerprint_that_it_belongs_to_and_no_other(lab, serve):
    Path("ask.j2").write_text("Explain {{ phrase }}")
    Path("rubric.j2").write_text("Grade {{ prediction }}")
    write_csv("other.csv", [("khác", "nghĩa")])
    elsewhere, first = serve(lambda call: "Điểm: 4"), lab.run()
    for key, (value, expected) in BY_EFFECT.items():
        override = f"{'++' * str(value).startswith('{')}{key}={str(value).replace('OTHER', elsewhere.url)}"
        assert changed(first, lab.run(override)) == expected, key
    harmless = (
        "model.concurrency=2",
        "judge.model.timeout_s=9",
        "model.label=Ours",
        "store_dir=other",
        "limit=2",
        "seed=5",
    )
    assert (
        changed(first, lab.run(*harmless, "hardware.dtype=float16", "model.price_in=1", "model.price_out=1")) == set()
    )


@pytest.mark.slow
def test_judges_in_two_precisions_get_two_tables(lab):
    lab.use_items(1)
    judge = ("judge=local", f"judge.model.name={SMALL_MODEL}", "hardware=cpu", "judge.strategy=zero_shot")
    judge += ("judge.aggregation=logprob", "judge.template=rubric.j2")
    Path("rubric.j2").write_text("Grade from 0 to 5: {{ prediction }}")
    runs = [
        lab.run(*judge, *precision) for precision in ((), ("judge.model.dtype=float32",), ("hardware.dtype=bfloat16",))
    ]
    first, second = vivid_exp.compare(*runs)["tables"]
    assert (len(second["runs"]), "judge.model.dtype is float32, not bfloat16" in second["apart_because"]) == (2, True)
    assert first["judge"] != second["judge"]


@pytest.mark.slow
@pytest.mark.parametrize("seeds", [(0, 0), (0, 1)])
def test_two_files_of_examples_with_one_name_are_two_systems(lab, seeds):
    lab.model.script = lambda call: "hay (5)" if "tốt" in call.prompt else "dở (0)"
    lab.judge.script = lambda call: f"Điểm: {call.prompt.rpartition('(')[2][0]}"
    runs = []
    for folder, meaning, seed in zip("ab", ("tốt", "xấu"), seeds, strict=True):
        Path(folder).mkdir()
        write_csv(f"{folder}/ex.csv", [("mẫu", meaning)])
        runs.append(lab.run("prompt=few_shot", f"prompt.examples={folder}/ex.csv", f"seed={seed}"))
    systems = vivid_exp.compare(*runs)["systems"]
    assert [(system["prompt"], system["value"]) for system in systems] == [
        ("few_shot examples=a/ex.csv", 5),
        ("few_shot examples=b/ex.csv", 0),
    ]


def test_renumbered_rows_are_not_paired_by_id(lab):
    rows, runs = [(f"câu số {n}", "nghĩa") for n in range(4)], []
    for order in (rows, rows[::-1]):
        write_csv("data.csv", [(n, *row) for n, row in enumerate(order)], ("id", "phrase", "Meaning"))
        runs.append(lab.run())
    assert changed(*runs) == {"data"}
    with pytest.raises(ConfigError, match="the same items under other ids"):
        run_command("check", [str(runs[1].folder), "--against", str(runs[0].folder)])


def test_a_judge_whose_address_serves_another_model_gets_another_table(lab):
    first = lab.run()
    lab.judge.probe_script = lambda call: "Another model."
    assert "its address served the version" in vivid_exp.compare(first, lab.run())["tables"][1]["apart_because"]


def test_a_changed_score_method_is_another_judge_and_a_changed_prompt_is_not(lab, monkeypatch):
    source = """from vivid_exp import JudgedTask
class Task(JudgedTask):
    name, data = "mine", "data.csv"
    columns = {{"phrase": "Idiom_Proverb"}}
    prompt = "{wording} {{{{ phrase }}}}"  # {wording}
    def score(self, item, prediction):
        return points()
def points():
    return {points}
"""
    runs = []
    for number, (wording, points) in enumerate((("Explain", 1), ("Describe", 1), ("Explain", 2))):
        Path(f"scoring_{number}.py").write_text(source.format(wording=wording, points=points))
        monkeypatch.syspath_prepend(".")
        runs.append(lab.task(f"scoring_{number}:Task", "judge=none"))
    assert (changed(*runs[:2]), changed(runs[0], runs[2])) == ({"prompt"}, {"judge"})


def test_a_key_of_the_task_file_changes_the_prompts_fingerprint(lab):
    write_csv("t.csv", [("q", "x", "y", "A")], ("q", "a", "b", "key"))
    keys = {"kind": "choice", "data": "t.csv", "columns": {"q": "q", "reference": "key"}, "options": ["a", "b"]}
    runs = [lab.task(task_file(**keys, prompt="{{ q }} {{ options }}", shuffle=shuffle)) for shuffle in (True, False)]
    assert changed(*runs) == {"prompt"}


def test_answers_that_are_judged_again_keep_their_fingerprints(lab):
    first = lab.run("model.stop=[END]", "limit=2")
    assert changed(first, vivid_exp.run(*lab.judging(f"task.predictions={first.folder}"))) == set()


def test_an_unknown_part_never_joins_two_known_ones():
    parts = [{"version": UNKNOWN}, {"version": "a"}, {"version": "b"}, {"version": UNKNOWN}]
    assert alike(range(4), parts.__getitem__) == [[0, 1, 3], [2]]

import re
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import pytest
from helpers import RUN_PY, cli, last_summary

from vivid_exp import ConfigError
from vivid_exp.config.composer import GROUPS, composer, presets
from vivid_exp.config.settings import Settings
from vivid_exp.sweeps.overrides import expand

# A None in sys.modules would hide a package too, but scipy.stats then takes torch for imported, and fails.
HIDE_EXTRAS = """
import sys
from importlib.machinery import PathFinder

class WithoutExtras(PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        if name not in ("torch", "transformers", "accelerate", "llguidance", "peft"):
            return super().find_spec(name, path, target)

sys.meta_path[sys.meta_path.index(PathFinder)] = WithoutExtras
"""


def configure(*overrides, config_dir=None):
    with composer(config_dir) as configs:
        return configs.compose(expand(overrides, sweeping=False))[0]


@pytest.mark.parametrize("preset", sorted(set(presets("model")) - {"api", "function", "local"}))
def test_every_model_preset_can_be_the_judge(preset):
    settings = configure(f"model={preset}", f"judge={preset}")
    assert settings.model.name
    assert settings.judge.model == settings.model


def test_the_defaults_are_vivids_protocol():
    settings = configure("model=qwen3_14b", "prompt=few_shot")
    assert (settings.task.source, settings.task.temperature, settings.task.max_tokens) == ("vivid_explain", 0.7, 150)
    assert (settings.judge.model.name, settings.prompt.shots) == ("gpt-4.1", 3)
    assert settings.model.chat_template_kwargs == {"enable_thinking": False}


def test_the_command_line_overrides_an_experiment():
    settings = configure("experiment=demo", "judge=none", "limit=2")
    assert (settings.judge.model.name, settings.limit, settings.task.data) == (None, 2, "sample")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("model=qwen3_14", "Did you mean qwen3_14b?"),
        ("model=Qwen/Qwen3-8B", "model=local model.name=Qwen/Qwen3-8B"),
        ("judge=qwen3_14", "Did you mean qwen3_14b?"),
        ("prompt=fewshot", "Did you mean few_shot?"),
        ("experiment=dmeo", "Did you mean demo?"),
        ("promt=cot", "Did you mean prompt?"),
        ("limt=3", "Did you mean limit?"),
        ("model.temprature=1", "Did you mean model.temperature?"),
        ("+model.temprature=1", "Did you mean model.temperature?"),
        ("++judge.model.nmae=x", "Did you mean judge.model.name?"),
        ("judge.name=x", "Did you mean judge.model.name?"),
        ("judge.strategy=aspects", "Did you mean aspect?"),
        ("model.extra_body.top_p=1", "+model.extra_body.top_p=VALUE"),
        ("+model.extra_body.temperature=1", "cannot set temperature"),
        ("limit=abc", "limit: Value 'abc'"),
        ("limit=0", "limit must be at least 1"),
        ("model.temperature=nan", "model.temperature must be at least 0"),
        ("hardware.gpu_memory=85", "from 0.01 to 1"),
        ("prompt.shots=2", "prompt=few_shot"),
        ("model=local", "model.name is missing"),
        ("model=api model.name=m", "model.base_url is missing"),
        ("model.base_url=localhost:8000", "must be a URL"),
        ("model.adapter=x", "no effect on a hosted model"),
        ("model=claude_haiku_5_5 model.temperature=0", "would be ignored"),
        ("+model.headers.Authorization=x", "holds a secret"),
        ("tracking.uri=postgresql://me:pw@localhost/db", "holds a password"),
        ("task.data=", "task.data is empty"),
        ("model.stop=[[a]]", "list of texts"),
        ("+model.extra_body.top_p=nan", "must be JSON"),
        ("hydra/launcher=basik", "Did you mean basic?"),
        ("seed=1,2", "Add -m"),
        ("compare", "not of the form key=value"),
        ("hydra/launcher=ray_missing", 'pip install -e ".[ray]"'),
    ],
)
def test_a_mistake_is_refused_with_the_remedy(overrides, message):
    default = [] if overrides.startswith("model=") else ["model=gpt_4o"]
    with pytest.raises(ConfigError, match=re.escape(message)):
        configure(*default, *overrides.split())


@pytest.mark.slow
def test_a_new_model_is_a_few_lines_of_yaml(lab):
    Path("own/model").mkdir(parents=True)
    Path("own/model/mine.yaml").write_text(f"name: m\nbase_url: {lab.model.url}\n")
    Path("own/model/typo.yaml").write_text("name: m\nmax_token: 5\n")
    assert cli("--config-dir", "own", *lab.args("model=mine"))[0] == 0
    assert last_summary()["provenance"]["model"]["base_url"] == lab.model.url
    assert configure("model=gpt_4o", "judge=mine", config_dir=Path("own")).judge.model.base_url == lab.model.url
    with pytest.raises(ConfigError, match=r"Did you mean model\.max_tokens"):
        configure("model=typo", config_dir=Path("own"))


@pytest.mark.slow
def test_without_a_model_the_presets_and_the_demo_are_shown():
    status, output = cli()
    assert status == 2
    assert all(name in output for name in [*presets("model"), "experiment=demo"])
    assert not list(Path().iterdir())


@pytest.mark.slow
def test_help_lists_every_preset_and_its_examples_are_valid():
    status, output = cli("--help")
    assert status == 0
    assert all(name in output for group in GROUPS for name in presets(group))
    examples = re.findall(r"^  python \S+ (\w+=.*)$", output, re.MULTILINE)
    assert len(examples) >= 5
    for example in examples:
        configure(*example.replace("=URL", "=http://localhost").split())


@pytest.mark.slow
def test_hydras_own_flags_work():
    status, output = cli("model=gpt_4o", "judge=qwen3_14b", "--cfg", "job")
    assert (status, "name: Qwen/Qwen3-14B" in output) == (0, True)
    assert cli("limt=3", "--cfg", "job") == (2, "Error: There is no setting limt. Did you mean limit?\n")
    assert cli("--shell-completion", "install=bash")[0] == 0


@pytest.mark.slow
def test_a_hosted_run_needs_no_extra_and_a_local_one_names_it(lab):
    def without_extras(*args):
        program = f"{HIDE_EXTRAS}\nimport runpy; runpy.run_path({str(RUN_PY)!r}, run_name='__main__')"
        return subprocess.run([sys.executable, "-c", program, *args], capture_output=True, encoding="utf-8")

    assert without_extras(*lab.args()).returncode == 0
    local = without_extras("experiment=demo", "hardware=cpu")
    assert (local.returncode, 'pip install -e ".[transformers]"' in local.stderr) == (2, True)


def test_every_setting_is_documented():
    page = (RUN_PY.parent / "docs/configuration.md").read_text(encoding="utf-8")
    names = []
    for name, value in asdict(Settings()).items():
        names += [f"{name}.{key}" for key in value] if isinstance(value, dict) else [name]
    assert [name for name in names if f"`{name}`" not in page] == []

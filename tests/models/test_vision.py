"""A real vision model on the transformers engine, on pictures that the tests draw."""

import json
from pathlib import Path

import pytest
from helpers import VISION_MODEL, ask_about_colours, column

from vivid_exp import ConfigError

pytestmark = pytest.mark.slow
SEEING = ("model=smolvlm_256m", "hardware=cpu", "judge=none")


def test_it_sees_each_picture_of_a_batch_and_an_adapter_changes_its_answers(lab, vision_adapter):
    task = ask_about_colours()
    base = lab.task(task, *SEEING)
    assert (column(base, "chosen"), column(base, "model")[0]) == ([["red"], ["blue"]], VISION_MODEL)
    adapted = lab.task(task, *SEEING, f"model.adapter={vision_adapter}")
    assert adapted.complete
    assert column(adapted, "reply") != column(base, "reply")


def test_an_adapter_for_another_model_does_not_pass_for_applied(lab, adapter):
    result = lab.task(ask_about_colours(), *SEEING, f"model.adapter={adapter}")
    assert "made for another model" in result.summary["stopped"]


def test_a_models_own_code_runs_only_when_allowed(lab, variant):
    folder = variant()
    config = json.loads((folder / "config.json").read_bytes())
    config |= {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "own.py").write_text(
        "import pathlib, transformers\n"
        "pathlib.Path('ran').touch()\n"
        "class Config(transformers.LlamaConfig): model_type = 'own'\n"
        "class Model(transformers.LlamaForCausalLM): config_class = Config\n"
    )
    job = ("model=local", f"model.name={folder}", "hardware=cpu", "model.max_tokens=2", "limit=1", "judge=none")
    with pytest.raises(ConfigError, match=r"model\.trust_remote_code=true"):
        lab.run(*job)
    assert not Path("ran").exists()
    assert lab.run(*job, "model.trust_remote_code=true").complete
    assert Path("ran").exists()

import gc
import json
import os
import shutil
from pathlib import Path

import pytest
from endpoint import Endpoint
from helpers import SMALL_MODEL, VISION_MODEL, idioms, write_csv
from hypothesis import settings

import vivid_exp
from vivid_exp.models import retries

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=200)
settings.load_profile("seeded")
os.environ["HF_HUB_DISABLE_TELEMETRY"] = os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"


def pytest_collection_finish():
    """A full garbage collection takes a second with torch in memory."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Every test has an empty working folder, and none of the developer's keys."""
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "GEMINI_", "ANTHROPIC_", "MLFLOW_TRACKING_", "MLFLOW_EXPERIMENT_")):
            monkeypatch.delenv(name)


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr(retries, "FIRST_WAIT_S", 0.002)


@pytest.fixture
def quick_bootstrap(monkeypatch):
    """For tests of what is done with agreement's intervals. Those of the intervals themselves do without it."""
    monkeypatch.setattr("vivid_exp.stats.agreement.MOST_RESAMPLES", 100)


@pytest.fixture
def serve():
    started = []

    def make(*args, **options):
        started.append(Endpoint(*args, **options))
        return started[-1]

    yield make
    for endpoint in started:
        endpoint.close()


class Lab:
    """A model and a judge on endpoints of their own, and three items in data.csv."""

    def __init__(self, serve):
        self.model = serve(lambda call: f"Lời giải cho {call.phrase}")
        self.judge = serve(lambda call: "Điểm: 4")
        self.use_items(3)

    def use_items(self, count):
        write_csv("data.csv", idioms(count))

    def args(self, *overrides):
        chosen = {
            "model": "api",
            "model.name": "m",
            "model.base_url": self.model.url,
            "judge": "api",
            "judge.model.name": "j",
            "judge.model.base_url": self.judge.url,
            "task.data": "data.csv",
            "tracking.uri": "null",
        }
        given = dict(override.split("=", 1) for override in overrides if "=" in override)
        for group in {"model", "judge"} & given.keys():  # another preset brings its own name and address
            chosen = {key: value for key, value in chosen.items() if key.split(".")[0] != group}
        return [*(f"{key}={value}" for key, value in chosen.items() if key not in given), *overrides]

    def judging(self, *overrides):
        """The arguments for saved answers, which need no model and no data."""
        return [
            arg
            for arg in self.args(*overrides)
            if not arg.startswith(("model=", "model.name", "model.base", "task.data=data.csv"))
        ]

    def run(self, *overrides):
        return vivid_exp.run(*self.args(*overrides))

    def task(self, task, *overrides):
        """Another task than the default, on its own data unless `overrides` name some."""
        kept = [arg for arg in self.args(f"task={task}", *overrides) if arg != "task.data=data.csv"]
        return vivid_exp.run(*kept)

    def requests(self):
        """How many the model and the judge got since the last time."""
        return len(self.model.take()), len(self.judge.take())


@pytest.fixture
def lab(serve):
    return Lab(serve)


@pytest.fixture
def real_data():
    if "VIVID_TEST_DATA" not in os.environ:
        pytest.skip("VIVID_TEST_DATA does not name a folder with the real benchmark files")
    return Path(os.environ["VIVID_TEST_DATA"])


@pytest.fixture(scope="session")
def small_model_folder():
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(SMALL_MODEL, allow_patterns=["*.json", "*.txt", "model.safetensors"]))


@pytest.fixture
def variant(small_model_folder, tmp_path):
    """The real small model in a folder of its own, with other tokenizer settings."""

    def make(name="variant", **tokenizer_settings):
        folder = tmp_path / name
        folder.mkdir()
        for path in filter(Path.is_file, small_model_folder.iterdir()):
            (shutil.copyfile if path.suffix == ".json" else os.symlink)(path.resolve(), folder / path.name)
        (folder / "special_tokens_map.json").unlink()
        config = folder / "tokenizer_config.json"
        config.write_text(json.dumps(json.loads(config.read_bytes()) | tokenizer_settings))
        return folder

    return make


def random_adapter(folder, kind, name, layers):
    """With seeded random weights, and a rank above vLLM's default."""
    import peft
    import torch
    import transformers

    torch.manual_seed(0)
    model = getattr(transformers, kind).from_pretrained(name, dtype="float32")
    config = peft.LoraConfig(r=24, lora_alpha=96, target_modules=layers, init_lora_weights=False)
    peft.get_peft_model(model, config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def adapter(tmp_path_factory):
    return random_adapter(tmp_path_factory.mktemp("adapter"), "AutoModelForCausalLM", SMALL_MODEL, ["q_proj", "v_proj"])


@pytest.fixture(scope="session")
def vision_adapter(tmp_path_factory):
    folder, layers = tmp_path_factory.mktemp("vision_adapter"), r".*text_model.*[qv]_proj"
    return random_adapter(folder, "AutoModelForImageTextToText", VISION_MODEL, layers)

"""Choosing a backend by the setting `engine`."""

from pathlib import Path

import pytest

from vivid_exp.config.settings import HardwareSettings, ModelSettings
from vivid_exp.core.errors import ConfigError
from vivid_exp.core.requests import Reply
from vivid_exp.models import backends
from vivid_exp.models.backend import Backend


class Echo(Backend):
    capabilities = frozenset({"images"})

    def __init__(self, setup):
        self.name = setup.model.name

    async def check(self): ...

    async def generate(self, request):
        return Reply(request.text)

    async def close(self): ...


def make(model):
    return backends.make_backend(model, "model", HardwareSettings(), Path("cache"), Path())


def test_one_entry_adds_an_engine(monkeypatch):
    monkeypatch.setitem(backends.ENGINES, "echo", Echo)
    model = ModelSettings(name="m", engine="echo")
    assert isinstance(make(model), Echo)
    assert backends.capabilities_of(model, "model", Path("cache")) == {"images"}


def test_an_unknown_engine_is_refused_with_a_suggestion():
    with pytest.raises(ConfigError, match=r"model\.engine cannot be vlm\..*vllm"):
        make(ModelSettings(name="m", engine="vlm"))

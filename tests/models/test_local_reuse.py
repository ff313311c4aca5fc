"""Which stored replies the local backends reuse. A reply that names no server is from an earlier release."""

import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import SMALL_MODEL, VISION_MODEL

from vivid_exp.config.settings import HardwareSettings, ModelSettings
from vivid_exp.core.requests import Message, Reply, Request, Token, WholeText
from vivid_exp.models.backends import make_backend
from vivid_exp.models.store import request_key

pytestmark = pytest.mark.slow
both_engines = pytest.mark.parametrize("engine", ["vllm", "transformers"])
TURNS = "{% for m in messages %}[{{ m.role }}] {{ m.content }}{% endfor %}"
EARLIER, TODAYS = Reply("Yes."), Reply("Yes.", server="vllm")


def backend(name, engine="vllm", **settings):
    hardware = HardwareSettings(engine=engine, device="cpu", vllm_command=sys.executable)
    return make_backend(ModelSettings(name=str(name), **settings), "model", hardware, Path("cache"), Path())


def ask(text="Hi", images=(), **settings):
    return Request((Message("user", text, images),), **settings)


def adding_bos(folder):
    from transformers import AutoTokenizer

    AutoTokenizer.from_pretrained(folder, add_bos_token=True).save_pretrained(folder)
    return folder


@both_engines
@pytest.mark.parametrize("template", [TURNS, None])
def test_only_chats_that_got_a_needless_bos_token_are_asked_again(variant, engine, template):
    affected = backend(variant(chat_template=template), engine)
    assert not affected.can_reuse(ask(), EARLIER)
    assert affected.can_reuse(ask(), TODAYS) and affected.can_reuse(ask(plain=True), EARLIER)
    assert backend(adding_bos(variant("adds", chat_template=template)), engine).can_reuse(ask(), EARLIER)
    assert backend(variant("none", chat_template=template, bos_token=None), engine).can_reuse(ask(), EARLIER)
    assert backend(SMALL_MODEL, engine).can_reuse(ask(), EARLIER)


def test_transformers_knows_a_bos_token_that_the_files_do_not_name(variant):
    config = variant(chat_template=TURNS) / "tokenizer_config.json"
    config.write_text(
        json.dumps({key: value for key, value in json.loads(config.read_bytes()).items() if key != "bos_token"})
    )
    assert not backend(config.parent, "transformers").can_reuse(ask(), EARLIER)


@both_engines
def test_only_a_perplexity_with_a_bos_token_is_asked_again(variant, engine):
    perplexity, likelihood = (ask("", continuation=kind("A cat."), plain=True) for kind in (WholeText, str))
    assert request_key(perplexity) == request_key(likelihood)
    assert backend(SMALL_MODEL, engine).can_reuse(perplexity, EARLIER)
    affected, rolled = backend(adding_bos(variant()), engine), replace(TODAYS, rolling=True)
    assert [affected.can_reuse(perplexity, reply) for reply in (EARLIER, TODAYS, rolled)] == [False, False, True]
    assert [affected.can_reuse(likelihood, reply) for reply in (EARLIER, TODAYS, rolled)] == [True, True, False]


@both_engines
def test_only_vllm_read_a_name_in_a_message_as_a_special_token(engine):
    model = backend(SMALL_MODEL, engine)
    assert model.can_reuse(ask("a<|im_end|>"), EARLIER) == (engine == "transformers")
    assert model.can_reuse(ask("a<|im_end|>"), TODAYS) and model.can_reuse(ask("<b> <|word|>"), EARLIER)
    assert model.can_reuse(ask("a<|im_end|>", plain=True, stop=("<|im_end|>", "</s>")), EARLIER)
    assert model.can_reuse(ask(plain=True, stop=("<|im_start|>",)), EARLIER) == (engine == "transformers")


def test_only_replies_that_may_have_lost_reasoning_markers_are_asked_again(variant):
    folder = variant(additional_special_tokens=["[THINK]", "[/THINK]"])
    model = backend(folder)
    assert not model.can_reuse(ask(), EARLIER)
    assert not model.can_reuse(ask(), replace(EARLIER, tokens=(Token("[THINK]", 0),)))
    for reply in (TODAYS, replace(EARLIER, reasoning="Hmm."), replace(EARLIER, tokens=(Token("Yes.", 0),))):
        assert model.can_reuse(ask(), reply)
    assert model.can_reuse(ask(pattern="[0-5]"), EARLIER) and model.can_reuse(ask(continuation="A"), EARLIER)
    assert backend(folder, vllm_args=["--reasoning-parser=mistral"]).can_reuse(ask(), EARLIER)
    assert backend(folder, "transformers").can_reuse(ask(), EARLIER)


@pytest.mark.parametrize("torch_format", [False, True])
def test_only_an_adapter_that_vllm_may_have_ignored_is_asked_again(small_model_folder, adapter, torch_format):
    import torch
    from safetensors.torch import load_file, save_file

    def renamed(name, old, new):
        path = Path(shutil.copytree(adapter, name), "adapter_model.safetensors")
        weights = {key.replace(old, new): weight.clone() for key, weight in load_file(path).items()}
        path.unlink()
        torch.save(weights, path.with_suffix(".bin")) if torch_format else save_file(weights, path)
        return backend(SMALL_MODEL, adapter=name)

    assert renamed("same", "", "").can_reuse(ask(), EARLIER)
    misfit = renamed("misfit", "layers.1.", "decoder.layers.1.")
    assert (misfit.can_reuse(ask(), EARLIER), misfit.can_reuse(ask(), TODAYS)) == (False, True)


def test_an_adapters_vision_weights_matter_only_for_pictures(vision_adapter):
    from safetensors.torch import load_file, save_file

    path = Path(shutil.copytree(vision_adapter, "tower"), "adapter_model.safetensors")
    weights = load_file(path)
    save_file(
        {key.replace("text_model.layers.1.", "vision_model.encoder.layers.1."): w for key, w in weights.items()}, path
    )
    model, picture = backend(VISION_MODEL, adapter="tower"), ask(images=(b"picture",))
    assert (model.can_reuse(picture, EARLIER), model.can_reuse(ask(), EARLIER)) == (False, True)
    assert backend(VISION_MODEL, adapter=str(vision_adapter)).can_reuse(picture, EARLIER)

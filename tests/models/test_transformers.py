"""The embedded engine, with a real small model."""

import json
import re
import shutil
import signal
from dataclasses import replace
from pathlib import Path

import pytest
import torch
import transformers
from helpers import SMALL_MODEL, column, finish, items, start, stored_replies, wait_for

from vivid_exp import ConfigError
from vivid_exp.config.settings import HardwareSettings, ModelSettings
from vivid_exp.core.errors import RequestFailed
from vivid_exp.core.requests import Message, Request
from vivid_exp.models.local import devices
from vivid_exp.models.local.checkpoints import Checkpoint
from vivid_exp.models.local.local_model import LocalModel
from vivid_exp.models.local.tokenizer_files import TokenizerFiles
from vivid_exp.models.transformers import engine as transformers_engine
from vivid_exp.models.transformers import packed
from vivid_exp.models.transformers.engine import TransformersEngine

pytestmark = pytest.mark.slow
LOCAL = ("model=smollm2_135m", "model.max_tokens=6", "hardware=cpu")
SHARED_START = "You are helping with a quiz about the world. Answer each question in a few plain words. "
QUESTIONS = [SHARED_START + q for q in ("Capital of France?", "Name the largest planet in the solar system.", "2+2?")]
TURNS = "{% for m in messages %}[{{ m.role }}] {{ m.content }}{% endfor %}"


def load(name=SMALL_MODEL, device="cpu", **settings):
    hardware = HardwareSettings(engine="transformers", device=device, dtype="float32")
    model = ModelSettings(name=str(name), **settings)
    return TransformersEngine(LocalModel.resolve(model, "model", hardware, Path("cache")))


def files_of(folder):
    return TokenizerFiles(Checkpoint.find(str(folder), None, "config.json", "model.name", cache=None))


def ask(text, **settings):
    return Request((Message("user", text),), **{"temperature": 0.0, "max_tokens": 8, **settings})


def generate(engine, requests):
    replies = {}
    engine.generate(requests, replies.__setitem__, lambda: None)
    return [replies[place] for place in range(len(requests))]


@pytest.fixture(scope="module")
def engine():
    return load(device="auto")


@pytest.fixture
def loads(monkeypatch):
    """The models loaded, each with the number of engines that were alive at that moment."""
    seen, alive = [], []

    class Counted(TransformersEngine):
        def __init__(self, local):
            seen.append((Path(local.settings.name).name, len(alive)))
            alive.append(1)
            super().__init__(local)

        def __del__(self):
            alive.pop()

    monkeypatch.setattr(transformers_engine, "TransformersEngine", Counted)
    return seen


@pytest.fixture
def short_rubric():
    Path("rubric.j2").write_text("Rate this from 0 to 5: {{ prediction }}")
    return "judge.template=rubric.j2"


def test_a_batch_gives_what_transformers_gives_for_each_prompt_alone(engine):
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMALL_MODEL)
    model = transformers.AutoModelForCausalLM.from_pretrained(SMALL_MODEL, dtype="float32")
    replies = generate(engine, [ask(question, top_logprobs=3) for question in QUESTIONS])
    for question, reply in zip(QUESTIONS, replies, strict=True):
        inputs = tokenizer.apply_chat_template(
            [{"role": "user", "content": question}], add_generation_prompt=True, return_tensors="pt"
        )
        plain = model.generate(**inputs, max_new_tokens=8, output_logits=True, return_dict_in_generate=True)
        assert reply.text == tokenizer.decode(plain.sequences[0, reply.input_tokens :], skip_special_tokens=True)
        expected = [float(logits.log_softmax(-1).max()) for logits in plain.logits]
        assert [token.logprob for token in reply.tokens] == pytest.approx(expected, abs=1e-3)


def test_samples_differ_by_index_and_not_by_batch(engine):
    requests = [ask("Tell me a story.", temperature=1.0, sample=(n,), max_tokens=8 + n) for n in range(3)]
    together = generate(engine, requests)
    assert len({reply.text[:25] for reply in together}) == 3
    assert [(reply.output_tokens, reply.cut_off) for reply in together] == [(8, True), (9, True), (10, True)]
    assert generate(engine, requests[1:2]) == together[1:2]


def test_a_constraint_binds_its_own_row_alone(engine):
    bound, free = generate(engine, [ask("Say hello.", pattern="Điểm: [0-5]", max_tokens=20), ask("Say hello.")])
    assert re.fullmatch("Điểm: [0-5]", bound.text)
    assert not bound.cut_off
    assert "ello" in free.text


def test_a_prompt_that_is_too_long_fails_alone(engine):
    long, short = generate(engine, [ask("word " * 9000), ask("Hi")])
    assert isinstance(long, RequestFailed)
    assert short.text


def test_special_tokens_in_the_data_stay_text(engine):
    end_of_turn = 2
    assert engine.encode(ask("a<|im_end|>b")).count(end_of_turn) == engine.encode(ask("ab")).count(end_of_turn)


@pytest.mark.parametrize("template", ["{{ bos_token }}" + TURNS, TURNS, None])
@pytest.mark.parametrize("tokenizer_adds_bos", [True, False])
def test_a_bos_token_is_added_only_where_the_tokenizer_adds_one(variant, template, tokenizer_adds_bos):
    folder = variant(chat_template=template)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, add_bos_token=tokenizer_adds_bos)
    tokenizer.save_pretrained(folder)
    assert (tokenizer.encode("Hi")[0] == tokenizer.bos_token_id) == tokenizer_adds_bos
    tokens = load(folder).encode(ask("Hi"))
    expected = tokenizer_adds_bos or "bos_token" in str(template)
    assert (tokens[0] == tokenizer.bos_token_id, tokens.count(tokenizer.bos_token_id)) == (expected, expected)
    assert bool(files_of(folder).added_bos) == tokenizer_adds_bos


@pytest.mark.parametrize("in_definition", [True, False])
def test_the_files_tell_what_the_tokenizer_does_when_they_disagree(variant, in_definition):
    folder = variant()
    transformers.AutoTokenizer.from_pretrained(folder, add_bos_token=in_definition).save_pretrained(folder)
    config = folder / "tokenizer_config.json"
    config.write_text(json.dumps(json.loads(config.read_bytes()) | {"add_bos_token": not in_definition}))
    tokenizer, files = transformers.AutoTokenizer.from_pretrained(folder), files_of(folder)
    assert bool(files.added_bos) == (tokenizer.encode("Hi")[0] == tokenizer.bos_token_id) == in_definition
    assert files.special_tokens == {token.content for token in tokenizer.added_tokens_decoder.values() if token.special}


@pytest.mark.parametrize(
    ("template", "prompt_format"),
    [("{{ raise_exception('no system role') if messages[0].role == 'system' }}" + TURNS, "chat"), (None, "plain")],
)
def test_a_model_without_a_system_role_or_a_template_runs_and_the_run_records_it(lab, variant, template, prompt_format):
    result = lab.run(*LOCAL, f"model.name={variant(chat_template=template)}", "limit=1")
    assert result.complete
    assert result.summary["provenance"]["model"]["prompt_format"] == prompt_format


def test_reasoning_that_the_template_opened_is_not_judged(lab, variant):
    folder = variant(chat_template=TURNS + "<think>\n")
    result = lab.run(*LOCAL, f"model.name={folder}", "limit=1")
    assert column(result, "status") == ["cut_in_reasoning"]
    assert lab.requests() == (0, 0)


def test_the_models_own_sampling_settings_are_ignored(engine, variant):
    folder = variant()
    generation_config = {
        "do_sample": True,
        "temperature": 9.0,
        "repetition_penalty": 9.0,
        "max_new_tokens": 2,
        "eos_token_id": 2,
    }
    (folder / "generation_config.json").write_text(json.dumps(generation_config))
    assert generate(load(folder), [ask(QUESTIONS[0])])[0].text == generate(engine, [ask(QUESTIONS[0])])[0].text


def test_an_adapter_changes_the_answers_and_is_known_by_its_content(lab, adapter, loads):
    def answers(*overrides):
        return column(lab.run(*LOCAL, "judge=none", "model.temperature=0", *overrides), "reply")

    shutil.copytree(adapter, "copy")
    assert answers() != answers(f"model.adapter={adapter}") == answers("model.adapter=copy")
    assert len(loads) == 2
    config = Path("copy/adapter_config.json")
    config.write_text(json.dumps(json.loads(config.read_bytes()) | {"lora_alpha": 1}))
    answers("model.adapter=copy")
    assert len(loads) == 3


def test_an_adapter_that_waits_to_be_activated_is_refused(lab, adapter):
    config = Path(shutil.copytree(adapter, "copy"), "adapter_config.json")
    config.write_text(json.dumps(json.loads(config.read_bytes()) | {"alora_invocation_tokens": [1]}))
    with pytest.raises(ConfigError, match="is an activated LoRA"):
        lab.run(*LOCAL, "model.adapter=copy")


def test_a_local_judge_loads_after_the_model_is_freed(lab, variant, loads, short_rubric):
    overrides = (*LOCAL, "judge=local", f"judge.model.name={variant()}", "judge.strategy=zero_shot", short_rubric)
    result = lab.run(*overrides, "judge.aggregation=logprob")
    assert loads == [("SmolLM2-135M-Instruct", 0), ("variant", 0)]
    assert all(0 < score < 5 and score != int(score) for score in column(result, "score"))


def test_a_small_judge_that_rambles_still_ends_with_a_valid_score(lab, short_rubric):
    judge = ("judge=smollm2_135m", "judge.strategy=cot", "judge.model.max_tokens=48", "hardware=cpu", "limit=1")
    (item,) = items(lab.run(*judge, short_rubric))
    assert (item["judge_reply"], item["read_as"]) == (f"Điểm: {item['score']:.0f}", "asked_again")
    assert len(item["judge_first_reply"]) > 20


def test_a_batch_that_runs_out_of_memory_is_split(lab, monkeypatch):
    real = packed.PromptTree

    def cramped(prompts, *rest):
        if len(prompts) > 1:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return real(prompts, *rest)

    monkeypatch.setattr(packed, "PromptTree", cramped)
    assert lab.run(*LOCAL).complete


def test_broken_weights_stop_the_run_with_the_cause(lab, variant):
    folder = variant()
    (folder / "model.safetensors").unlink()
    (folder / "model.safetensors").write_bytes(b"not weights")
    assert "The transformers engine failed" in lab.run(*LOCAL, f"model.name={folder}").summary["stopped"]


def test_a_judge_too_large_is_refused_before_any_download_or_load(lab, loads, monkeypatch):
    import huggingface_hub

    monkeypatch.setattr(devices, "main_memory", lambda: 4 * 2**30)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(Path("hub").resolve()))
    with pytest.raises(ConfigError, match=r"needs at least 7\.0 GiB(.|\n)*judge\.model\.dtype=bfloat16"):
        lab.run(*LOCAL, "judge=local", "judge.model.name=HuggingFaceTB/SmolLM2-1.7B-Instruct")
    assert loads == []
    assert {path.name for path in Path("hub").glob("*/snapshots/*/*")} == {"config.json"}


def test_only_a_model_too_large_for_one_gpu_is_spread():
    one = LocalModel.resolve(ModelSettings(name=SMALL_MODEL), "model", HardwareSettings(device="cpu"), Path("cache"))
    roomy, cramped = (replace(one, device="cuda", gpus=[size] * 2) for size in (2**30, 200 * 2**20))
    assert (transformers_engine._device_map(roomy), transformers_engine._device_map(cramped)) == ("cuda", "auto")
    cramped.check_fits()
    with pytest.raises(ConfigError, match="1 GPU"):
        replace(cramped, gpus=cramped.gpus[:1]).check_fits()


def test_ctrl_c_in_the_middle_of_generation_keeps_finished_replies(lab):
    lab.use_items(200)
    process = start(*lab.args(*LOCAL, "judge=none", "hardware.batch_size=2"))
    wait_for(lambda: stored_replies() >= 2, timeout=180)
    process.send_signal(signal.SIGINT)
    assert finish(process, timeout=60)[0] == 3
    assert 2 <= stored_replies() < 200

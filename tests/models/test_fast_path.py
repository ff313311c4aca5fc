"""The packed path against the padded one: on a real model, and on random weights in each architecture."""

from dataclasses import replace

import pytest
import torch
import transformers
from helpers import SMALL_MODEL
from test_transformers import QUESTIONS, SHARED_START, ask, generate, load

from vivid_exp.models.transformers import packed, shared_attention
from vivid_exp.models.transformers.backend import _rows_that_fit

pytestmark = pytest.mark.slow
WRITTEN = [ask(question, top_logprobs=2, max_tokens=3 + 4 * n) for n, question in enumerate(QUESTIONS)]
BATCHES = [
    WRITTEN,
    [ask(SHARED_START + "Is ice hot?", top_logprobs=2), *WRITTEN[:1]],  # goes on from the start that was kept
    [ask(QUESTIONS[0], top_logprobs=2, temperature=1.0, sample=(n,)) for n in range(3)],  # one prompt
    [replace(ask(text, top_logprobs=2), plain=True) for text in ("One two", "One two three", "Ten")],  # no start
    [ask(question, continuation=text) for question in QUESTIONS[:2] for text in ("Paris", "Paris is.", "Jupiter")],
    WRITTEN[1:2],
]


def both_ways(name, monkeypatch, batches):
    fast = load(name, device="auto")
    monkeypatch.setattr(packed, "MODEL_TYPES", ())
    plain = load(name, device="auto")
    assert (fast.shares_starts, plain.shares_starts) == (True, False)
    for batch in batches:
        for ours, usual in zip(generate(fast, batch), generate(plain, batch), strict=True):
            assert (ours.text, ours.cut_off, ours.greedy) == (usual.text, usual.cut_off, usual.greedy)
            assert figures(ours) == pytest.approx(figures(usual), abs=1e-3)


def figures(reply):
    return [reply.likelihood or 0, *(value for token in reply.tokens for _, value in token.top)]


def random_model(kind, **settings):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "moe_intermediate_size": 8, "head_dim": 8}
    counts = {"num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2, "num_experts": 8}
    tokens = {"vocab_size": 49152, "pad_token_id": 2, "bos_token_id": 1, "eos_token_id": 2}
    config = transformers.AutoConfig.for_model(kind, initializer_range=0.3, **sizes, **counts, **tokens, **settings)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(kind)
    transformers.AutoTokenizer.from_pretrained(SMALL_MODEL).save_pretrained(kind)
    return kind


def test_a_real_model_gives_the_plain_paths_results(monkeypatch):
    both_ways(SMALL_MODEL, monkeypatch, BATCHES)


@pytest.mark.parametrize("kind", sorted(packed.MODEL_TYPES))
def test_each_architecture_does(kind, monkeypatch):
    both_ways(random_model(kind), monkeypatch, [*BATCHES, [replace(request, max_tokens=70) for request in WRITTEN[:2]]])


def test_a_prompt_beyond_a_sliding_window_does(monkeypatch):
    both_ways(random_model("mistral", sliding_window=12), monkeypatch, BATCHES)


def test_a_common_start_is_computed_once_and_a_finished_row_leaves():
    engine, widths = load(random_model("llama")), []
    engine._model.model.embed_tokens.register_forward_hook(lambda _, given, __: widths.append(given[0].numel()))
    lengths = [reply.input_tokens for reply in generate(engine, WRITTEN)]
    assert widths[0] < max(lengths) + 25 < sum(lengths)
    assert widths[1:] == [3] * 2 + [2] * 4 + [1] * 4
    widths.clear()
    generate(engine, [ask(SHARED_START + "Why?")])
    assert widths[0] < 10


def test_only_short_rows_make_a_batch_larger_than_usual():
    def rows(ending, max_tokens):
        return _rows_that_fit([ask(f"{SHARED_START * 99}{n}{ending}", max_tokens=max_tokens) for n in range(64)])

    assert (rows("", 64), rows("", 1024), rows("long " * 500, 8), rows("", None)) == (64, 16, 16, 16)


def attend_to_padding(self):
    step(self)
    self._hidden = torch.zeros_like(self._hidden)


def forget_the_known_start(self, prompts, known, usable):
    tree(self, prompts, known, usable)
    self._known = replace(known, layers={n: (0 * keys, values) for n, (keys, values) in known.layers.items()})


step, tree = shared_attention.Replies.step, shared_attention.PromptTree.__init__


@pytest.mark.parametrize(
    ("dtype", "method", "fault", "said"),
    [
        ("bfloat16", "Replies.step", step, None),
        ("float32", "Replies.step", attend_to_padding, "differed from the plain one"),
        ("bfloat16", "PromptTree.__init__", forget_the_known_start, "differed from the plain one"),
        ("float32", "Replies.attend", lambda *_: torch.zeros(1) @ torch.zeros(2), "failed on a probe"),
    ],
)
def test_a_faulty_shared_prefix_is_found_at_loading_and_the_plain_path_answers(
    monkeypatch, caplog, dtype, method, fault, said
):
    monkeypatch.setattr(f"vivid_exp.models.transformers.shared_attention.{method}", fault)
    engine = load(SMALL_MODEL, dtype=dtype)
    assert engine.shares_starts == (said is None)
    assert said in caplog.text if said else "padded" not in caplog.text
    assert "Paris" in generate(engine, [ask("What is the capital of France?", max_tokens=8)])[0].text

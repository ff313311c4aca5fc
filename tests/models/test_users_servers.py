"""What a server of the user's own does to a request without saying so. test_real_servers.py has the real ones."""

import json
from pathlib import Path

import pytest
from endpoint import Http, completion, error, text_of
from helpers import column, stored_replies, write_csv

LONG = "rất dài " * 400


def counting(limit=None, tokens_per_word=1.5):
    """A server that counts its prompts, and cuts them to `limit` tokens."""

    def answer(call):
        count = int(tokens_per_word * len(call.prompt.split()))
        return completion("Điểm: 4") | {"usage": {"prompt_tokens": min(count, limit or count), "completion_tokens": 3}}

    return answer


def set_server(endpoint, script):
    endpoint.script = endpoint.probe_script = script


@pytest.fixture
def one_long_item(lab):
    write_csv("data.csv", [("câu ngắn", "nghĩa"), (LONG, "nghĩa")])


@pytest.mark.parametrize("limit", [300, 512, 1024])
def test_a_cut_prompt_is_unscored_and_asked_again_once_it_fits(lab, one_long_item, limit):
    set_server(lab.model, counting(limit))
    cut = lab.run()
    assert (column(cut, "score"), cut.complete, stored_replies()) == ([4, None], False, 2)
    assert f"cut the prompt to {limit:,} tokens" in column(cut, "error")[1] and "num_ctx" in column(cut, "error")[1]
    set_server(lab.model, counting())
    lab.requests()
    assert (column(lab.run(), "score"), lab.requests()[0]) == ([4, 4], 1)


def test_a_judges_cut_prompt_gives_no_score(lab, one_long_item):
    set_server(lab.judge, counting(1024))
    assert column(lab.run("judge.model.revision=1"), "status") == ["ok", "judge_failed"]


@pytest.mark.parametrize("script", [counting(tokens_per_word=0.5), counting(512, tokens_per_word=1000)])
@pytest.mark.parametrize("revision", ["null", "1"])
def test_a_server_that_counts_otherwise_or_not_at_all_is_not_accused(lab, one_long_item, script, revision):
    set_server(lab.model, script)
    assert (column(lab.run(f"model.revision={revision}"), "score"), lab.requests()[0] <= 4) == ([4, 4], True)


def test_a_whole_prompt_of_a_round_length_is_scored(lab):
    write_csv("data.csv", [(LONG, "nghĩa")])
    lab.run("judge=none", "store_dir=trial")
    set_server(lab.model, counting(tokens_per_word=1024.5 / len(lab.model.take()[0].prompt.split())))
    assert (column(lab.run(), "score"), lab.requests()[0]) == ([4], 2)


@pytest.fixture
def earlier_release(lab, monkeypatch):
    """Runs as a release did that knew nothing about servers."""

    def run():
        with monkeypatch.context() as patches:
            patches.setattr("vivid_exp.models.http.providers.Endpoint.serves_providers_model", lambda *_: True)
            lab.run()
        lab.requests()

    return run


def test_a_stored_reply_to_a_cut_prompt_is_not_reused(lab, one_long_item, earlier_release):
    set_server(lab.model, counting(512))
    earlier_release()
    set_server(lab.model, counting())
    assert (lab.run().complete, [LONG.strip() in call.prompt for call in lab.model.take()]) == (True, [True])


@pytest.mark.parametrize(("owner", "penalty"), [("vllm", "repetition_penalty"), ("llamacpp", "repeat_penalty")])
def test_a_known_server_is_asked_with_neutral_sampling_and_its_earlier_replies_are_not_reused(
    lab, earlier_release, owner, penalty
):
    lab.model.listing = Http(200, {"data": [{"id": "m", "owned_by": owner}]})
    earlier_release()
    lab.run()
    assert [(call.body[penalty], call.body["top_p"], call.body["min_p"]) for call in lab.model.take()] == [
        (1, 1, 0)
    ] * 3
    assert not any("top_p" in call.body for call in lab.judge.take())
    assert (lab.run().complete, lab.requests()) == (True, (0, 0))
    lab.run("+model.extra_body.top_p=0.5")
    assert lab.model.take()[0].body["top_p"] == 0.5


def test_llama_cpp_shows_that_its_template_opens_the_reasoning(lab):
    lab.model.listing = Http(200, {"data": [{"id": "m", "owned_by": "llamacpp"}]})
    lab.model.routes["/apply-template"] = lambda body: Http(200, {"prompt": f"{text_of(body)}\n<think>\n"})
    lab.model.script = lambda call: completion("Let me see", "length")
    assert column(lab.run("model.max_tokens=3"), "status") == ["cut_in_reasoning"] * 3


@pytest.fixture
def ollama(lab):
    """Gives the bodies that Ollama's own chat route has got."""
    bodies = []

    def chat(body):
        bodies.append(body)
        if LONG.strip() in json.dumps(body, ensure_ascii=False):
            return Http(400, {"error": "the input length exceeds the context length"})
        said = {"message": {"content": "Biết ơn.", "thinking": "Hm."}, "prompt_eval_count": 20, "eval_count": 4}
        return Http(200, {"model": "m", "done": True, "done_reason": "stop", **said})

    lab.model.listing = Http(200, {"data": [{"id": "m:latest", "owned_by": "library"}]})
    lab.model.script = lambda call: error(500, "The OpenAI route is not to be used.")
    lab.model.routes = {
        "/api/chat": chat,
        "/api/show": lambda _: Http(200, {"modelfile": Path("Modelfile").read_text()}),
    }
    Path("Modelfile").write_text("FROM /blobs/sha256-aaa\n")
    return bodies


def test_ollama_is_told_not_to_cut_and_is_known_by_its_hash(lab, one_long_item, ollama):
    job = ("+model.extra_body={reasoning_effort: none, num_ctx: 512}", "model.max_tokens=9")
    run = lab.run(*job)
    assert (column(run, "reasoning")[0], "num_ctx" in column(run, "error")[1], lab.model.probes) == ("Hm.", True, [])
    body = ollama[0]
    assert (body["truncate"], body["shift"], body["think"], lab.model.calls) == (False, False, False, [])
    assert [body["options"][name] for name in ("num_ctx", "num_predict", "repeat_penalty", "top_k")] == [512, 9, 1, 0]
    Path("Modelfile").write_text("FROM /elsewhere/sha256-aaa\nPARAMETER num_ctx 99\n")
    assert lab.run(*job).summary["usage"]["model"]["now"]["requests"] == 0
    Path("Modelfile").write_text("FROM /blobs/sha256-bbb\n")
    assert lab.run(*job).summary["usage"]["model"]["now"]["requests"] == 1


def test_a_cut_to_any_long_context_is_found_in_any_script_with_few_further_requests(lab):
    def by_characters(call):
        return completion("Điểm: 4") | {"usage": {"prompt_tokens": min(len(call.prompt), 3583), "completion_tokens": 3}}

    lengths = [2500, 4000, 2100, 10000, 2400, 2300, 6000, 2200]
    write_csv("data.csv", [("画" * length, "nghĩa") for length in lengths])
    set_server(lab.model, by_characters)
    scores = column(lab.run("model.concurrency=1"), "score")
    assert (scores, lab.requests()[0]) == ([4 if length < 3000 else None for length in lengths], len(lengths) + 2)

"""Against a real Ollama and a real llama.cpp on the CPU: `make test-servers`."""

import pytest
from helpers import SMALL_MODEL, column, task_file, write_csv
from real_servers import LlamaCpp, Ollama, copy_of_weights

import vivid_exp
from vivid_exp.cli.commands import run_command

pytestmark = pytest.mark.servers
SLIGHTLY = 0.02


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    server = Ollama(tmp_path_factory.mktemp("ollama"))
    server.start()
    yield server
    server.stop()


@pytest.fixture(scope="module")
def weights(ollama, small_model_folder):
    """The original and a changed copy, as GGUF files."""
    copies = [copy_of_weights(small_model_folder, ollama.folder / f"copy{n}", n * SLIGHTLY) for n in (0, 1)]
    return [ollama.load(folder, name=folder.name) for folder in copies]


@pytest.fixture(params=["ollama", "llama.cpp"])
def server(request, ollama, weights, tmp_path):
    server = ollama if request.param == "ollama" else LlamaCpp(tmp_path)
    if not ollama.process:
        ollama.start()
    server.load(weights[0])
    yield server
    server.stop()


def on(server, *overrides):
    given = ("model=api", "model.name=m", f"model.base_url={server.url}", "model.concurrency=2", "tracking.uri=null")
    return vivid_exp.run(*given, *overrides)


def questions(*texts):
    data = write_csv("questions.csv", [(text, "Paris") for text in texts], ("question", "answer"))
    columns = {"question": "question", "reference": "answer"}
    keys = {"prompt": "{{ question }}", "system": "Be brief.", "metrics": ["f1"], "max_tokens": 24}
    return f"task={task_file(data=data, columns=columns, **keys)}"


def new_requests(run):
    return [spending["now"]["requests"] for spending in run.summary["usage"].values()]


def test_it_answers_and_judges_vivids_excerpt(server, real_data):
    job = (
        *(f"task.data={real_data / 'vivid/VIVID_excerpt.csv'}", "limit=4", "model.max_tokens=24"),
        *("judge=api", "judge.model.name=m", f"judge.model.base_url={server.url}", "judge.model.concurrency=1"),
        *("judge.strategy=zero_shot", "judge.constrain=true"),
    )
    first = on(server, *job)
    assert first.complete, first.summary["errors"]
    assert all(column(first, "prediction")) and all(0 <= score <= 5 for score in column(first, "score"))
    again = on(server, *job)
    assert (new_requests(again), column(again, "score")) == ([0, 0], column(first, "score"))


def test_ten_restarts_raise_no_alarm_and_slightly_changed_weights_do(server, weights):
    task = questions("What is the capital of France?", "Name a large city.", "Where is the Louvre?")
    old = on(server, task)
    for _ in range(10):
        server.start()
        again = on(server, task)
        assert (new_requests(again), again.summary["warnings"]) == ([0], old.summary["warnings"])
    assert run_command("check", [str(again.folder), "--against", str(old.folder)]) == 0

    server.load(weights[1])
    changed = on(server, task)
    assert (new_requests(changed), "has changed" in str(changed.summary["warnings"])) == ([3], True)
    server.load(weights[0], context=2048)
    assert new_requests(on(server, task)) == [0]

    server.stop()
    remembered = on(server, task)
    assert (remembered.complete, run_command("check", [str(remembered.folder), "--against", str(old.folder)])) == (
        True,
        3,
    )


def test_a_prompt_that_does_not_fit_is_unscored_until_the_context_is_raised(server, weights):
    task = questions("What is the capital of France?", "Paris is large. " * 300 + "Which city is large?")
    server.load(weights[0], context=512)
    cut = on(server, task)
    assert (column(cut, "score")[1], column(cut, "status")[1], cut.complete) == (None, "model_failed", False)
    assert ("num_ctx" if isinstance(server, Ollama) else "--ctx-size") in column(cut, "error")[1]
    server.load(weights[0], context=2048)
    whole = on(server, task)
    assert (whole.complete, new_requests(whole)) == (True, [1])
    assert whole.summary["usage"]["model"]["now"]["input_tokens"] > 1200


def test_a_reply_that_the_context_ends_is_unscored(server, weights):
    server.load(weights[0], context=512)
    run = on(server, questions("one two three four " * 120 + "Go on counting, and never stop."), "model.max_tokens=400")
    assert "context was full" in column(run, "error")[0]


@pytest.mark.parametrize("server", ["ollama"], indirect=True)
def test_a_cut_is_noticed_where_a_gateway_hides_ollamas_own_routes(server, weights, monkeypatch):
    async def hidden(*_):
        return {}

    monkeypatch.setattr("vivid_exp.models.http.servers.ask", hidden)
    server.load(weights[0], context=512)
    run = on(server, questions("What is the capital of France?", "Paris is large. " * 300 + "Which city is large?"))
    assert column(run, "error")[0] is None
    assert "cut the prompt to 512 tokens" in column(run, "error")[1]


def test_the_servers_own_penalty_is_set_aside_so_that_it_answers_as_transformers_does(server):
    task = questions("Repeat this: red red red red red.", "What is the capital of France?", "Count from one to ten.")
    local = vivid_exp.run("model=local", f"model.name={SMALL_MODEL}", "hardware=cpu", "tracking.uri=null", task)
    assert column(on(server, task), "prediction") == column(local, "prediction")
    penalised = on(server, task, "+model.extra_body.repeat_penalty=1.5")
    assert column(penalised, "prediction") != column(local, "prediction")


@pytest.mark.parametrize("server", ["ollama"], indirect=True)
def test_a_plain_prompt_gets_no_chat_template_from_ollama(server):
    job = ("task=lm_eval", "task.data=sample", "task.name=sample_generate", "task.chat_template=false")
    local = vivid_exp.run("model=local", f"model.name={SMALL_MODEL}", "hardware=cpu", "tracking.uri=null", *job)
    served = on(server, *job)
    assert column(served, "prediction") == column(local, "prediction")

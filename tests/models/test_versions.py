"""An address that serves another model under the old name, or the same model with some noise."""

import itertools
import math
import random
import shutil
from pathlib import Path

import pytest
from endpoint import Http, completion, error
from helpers import column, values

import vivid_exp
from vivid_exp.cli.commands import run_command

pytestmark = pytest.mark.usefixtures("quick_retries")


def serve_checkpoint(lab, score, probe=None):
    lab.model.script = lambda call: f"{call.phrase} ({score})"
    lab.model.probe_script = probe or (lambda call: f"Checkpoint {score} on {call.prompt}")
    lab.judge.script = lambda call: f"Điểm: {call.prompt.rpartition('(')[2][0]}"


def with_probabilities(shift=0.0, noise=0.0, seed=0, **body):
    """Always the same words, so that only the probabilities can show a change."""
    chance = random.Random(seed)

    def probe(call):
        logprobs = [math.log(p) + (-1) ** n * shift + chance.gauss(0, noise) for n, p in enumerate((0.5, 0.2, 0.1))]
        top = [{"token": token, "logprob": logprob} for token, logprob in zip("abc", logprobs, strict=True)]
        return completion("a", logprobs=[{**top[0], "top_logprobs": top}]) | body

    return probe


def check(new, old):
    return run_command("check", [str(new.folder), "--against", str(old.folder)])


def warnings(run):
    return " ".join(run.summary["warnings"])


@pytest.mark.parametrize("probes", [(None, None), (with_probabilities(), with_probabilities(0.2))])
def test_a_worse_checkpoint_under_the_old_name_is_asked_anew_and_fails_the_check(lab, probes):
    lab.use_items(8)
    serve_checkpoint(lab, 5, probes[0])
    old = lab.run()
    lab.requests()
    serve_checkpoint(lab, 1, probes[1])
    new = lab.run()
    assert (values(new)["mean"], lab.requests(), check(new, old)) == (1, (8, 8), 4)
    assert "has changed since it was last asked" in warnings(new)

    serve_checkpoint(lab, 5, probes[0])
    back = lab.run()
    assert (values(back)["mean"], lab.requests(), warnings(back), check(back, old)) == (5, (0, 0), "", 0)
    versions = [run.summary["provenance"]["model"]["version"] for run in (old, new, back)]
    assert versions[0] == versions[2] != versions[1]


@pytest.mark.slow
def test_a_command_sends_a_model_four_small_probes_and_a_dry_run_none(lab):
    lab.run("dry_run=true")
    assert (lab.model.probes, Path("reply_store").exists()) == ([], False)
    swept = vivid_exp.sweep(*lab.args("seed=1,2,3", "model.price_in=1", "model.price_out=1"))
    assert (len(lab.model.probes), len(lab.judge.probes)) == (4, 4)
    assert all(len(call.prompt) < 400 and call.body["max_tokens"] <= 32 for call in lab.model.probes)
    spent = [result.summary["usage"]["model"].get("probes", {}).get("usd", 0) for result in swept.results]
    assert spent == pytest.approx([3 * 13e-6, 0, 13e-6])
    assert lab.run("seed=1", "dry_run=true").summary["estimate"]["model"]["needed"] == 0


def test_a_revision_settles_it_with_no_probe(lab):
    serve_checkpoint(lab, 5)
    old = lab.run("model.revision=step-100")
    serve_checkpoint(lab, 1)
    again, new = lab.run("model.revision=step-100"), lab.run("model.revision=step-200")
    assert ([values(run)["mean"] for run in (old, again, new)], lab.model.probes) == ([5, 5, 1], [])
    assert check(again, old) == 0


def test_a_server_that_is_down_is_remembered_and_passes_no_check(lab, capsys):
    old = lab.run()
    lab.model.close()
    new = lab.run()
    assert (new.complete, check(new, old)) == (True, 3)
    assert "the server did not answer the probe" in warnings(new)
    assert "Passed" not in capsys.readouterr().out
    judged_again = vivid_exp.run(*lab.judging(f"task.predictions={new.folder}"))
    assert check(judged_again, old) == 3


def test_a_server_that_does_not_repeat_itself_is_not_paid_again(lab):
    chance = random.Random(0)
    serve_checkpoint(lab, 5, lambda call: f"word {chance.randrange(1000)}")
    old = lab.run()
    lab.requests()
    new = lab.run()
    assert (lab.requests(), "does not repeat itself" in warnings(new)) == ((0, 0), True)
    assert (check(old, new), check(new, old)) == (0, 3)


@pytest.mark.slow
@pytest.mark.parametrize("noise", [0.002, 0.05, 0.5])
def test_noise_in_the_probabilities_is_no_change(lab, noise):
    serve_checkpoint(lab, 5, with_probabilities(noise=noise))
    for _ in range(12):
        lab.run("judge=none", "model.concurrency=1")
    assert lab.requests() == (3, 0)


def test_another_provider_behind_a_gateway_is_no_change(lab):
    for shift, provider in ((0, "first"), (0.3, "second")):
        serve_checkpoint(lab, 5, with_probabilities(shift, provider=provider))
        lab.run()
    assert lab.requests() == (3, 3)


@pytest.mark.parametrize(
    ("before", "after", "asked"),
    [
        ({"root": "/runs/step-100"}, {"root": "/runs/step-200"}, 6),
        ({"owned_by": "library", "created": 1}, {"owned_by": "library", "created": 2}, 6),
        ({"root": "/runs/step-100", "created": 1}, {"root": "/runs/step-100", "created": 2}, 3),
    ],
)
def test_what_the_server_says_counts_where_the_words_are_the_same(lab, before, after, asked):
    for entry in (before, after):
        lab.model.listing = Http(200, {"data": [{"id": "m", **entry}]})
        lab.run()
    assert lab.requests()[0] == asked


def test_a_server_that_refuses_probabilities_is_probed_by_its_words(lab):
    for score in (5, 5, 1):
        refusal, words = error(400, "logprobs is not supported"), f"Checkpoint {score}"
        serve_checkpoint(lab, score, lambda call: refusal if "logprobs" in call.body else words)  # noqa: B023
        assert values(lab.run())["mean"] == score
    assert (lab.requests()[0], len(lab.model.probes)) == (6, 12)


def test_a_secret_header_that_chooses_the_model_gives_each_its_own_replies(lab, monkeypatch):
    serve_checkpoint(lab, 5)
    lab.model.script = lab.model.probe_script = lambda call: f"Answer ({call.headers['x-api-key'][-1]})"
    means = []
    for key in ("virtual-5", "virtual-1", "virtual-5"):
        monkeypatch.setenv("GATE", key)
        run = lab.run("+model.headers.X-Api-Key='${oc.env:GATE}'")
        means.append(values(run)["mean"])
    assert (means, lab.requests()[0]) == ([5, 1, 5], 6)


@pytest.mark.parametrize("first_was_asked", [False, True])
@pytest.mark.parametrize("probes_differ", [False, True])
def test_a_mistaken_same_as_leaves_the_first_address_its_own_verdicts(lab, serve, first_was_asked, probes_differ):
    other = serve(lambda call: "Điểm: 1")
    if probes_differ:
        other.probe_script = lambda call: "Another model."
    if first_was_asked:
        lab.run("limit=1")
    mistaken = lab.run(f"judge.model.base_url={other.url}", f"judge.model.same_as={lab.judge.url}")
    assert column(lab.run(), "score") == [4, 4, 4]
    if first_was_asked and probes_differ:
        assert (column(mistaken, "score"), "is not the one that" in warnings(mistaken)) == ([1, 1, 1], True)


def test_a_store_from_before_versions_serves_until_the_model_is_seen_to_change(lab, monkeypatch):
    serve_checkpoint(lab, 5)
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr("vivid_exp.models.http.hosted.HostedBackend._address", lambda _: None)
        old = lab.run()
    lab.requests()
    inherited = lab.run()
    assert (lab.requests(), "no version was recorded" in warnings(inherited), check(inherited, old)) == (
        (0, 0),
        True,
        3,
    )
    serve_checkpoint(lab, 1)
    assert values(lab.run())["mean"] == 1


def test_a_damaged_record_of_a_version_is_named_and_written_again(lab, caplog):
    lab.run()
    next(Path("reply_store").glob("v1/m-*/versions/*.json")).write_text("{")
    assert (lab.run().complete, "is damaged" in caplog.text, lab.requests()) == (True, True, (3, 3))
    shutil.rmtree(next(Path("reply_store").glob("v1/m-*/versions")))
    assert (lab.run().complete, lab.requests()) == (True, (0, 0))


@pytest.fixture
def provider(lab, monkeypatch):
    """Runs OpenAI's gpt-4o as the tested model. It is not probed."""
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
    monkeypatch.setenv("OPENAI_BASE_URL", lab.model.url)
    lab.model.listing.status = 404
    serve_checkpoint(lab, 5)
    return lambda *overrides: lab.run("model=gpt_4o", "model.name=gpt-4o", *overrides)


def from_snapshot(date, score):
    return completion(f"An answer ({score})", model=f"gpt-4o-{date}")


def test_a_run_that_needs_more_replies_moves_wholly_to_the_new_snapshot(lab, provider):
    lab.use_items(6)
    lab.model.script = lambda call: from_snapshot("2026-01-01", 5)
    provider("limit=3")
    lab.model.script = lambda call: from_snapshot("2026-06-01", 1)
    whole = provider()
    assert (column(whole, "score"), lab.requests()[0], lab.model.probes) == ([1] * 6, 9, [])
    assert "now answers as gpt-4o-2026-06-01" in warnings(whole)
    assert whole.summary["usage"]["model"]["total"]["requests"] == 6
    assert (column(provider(), "score"), column(provider("limit=3"), "score")) == ([1] * 6, [5] * 3)
    assert lab.requests() == (0, 0)


def test_a_snapshot_that_changes_during_a_run_is_not_mixed_in(lab, provider):
    lab.use_items(6)
    lab.model.script = lambda call: (
        from_snapshot("2026-01-01", 5) if call.number < 2 else from_snapshot("2026-06-01", 1)
    )
    assert (column(provider("model.concurrency=1"), "score"), lab.requests()[0]) == ([1] * 6, 8)


def test_snapshots_that_take_turns_leave_items_unscored_unless_the_model_is_a_router(lab, provider):
    lab.use_items(6)
    lab.model.script = lambda call: from_snapshot(f"2026-0{int(call.phrase[-1]) % 2 + 1}-01", 3)
    mixed = provider("model.concurrency=1")
    assert (mixed.complete, len(mixed.summary["provenance"]["model"]["reported_names"])) == (False, 1)
    assert "model.router=true" in next(iter(mixed.summary["errors"]))
    lab.requests()
    assert (provider("model.router=true").complete, lab.requests()[0]) == (True, 0)


def swap_after(lab, count, swap):
    usual = lab.model.script

    def script(call):
        if call.number == count:
            swap()
        return usual(call)

    lab.model.script = script


@pytest.mark.parametrize("probes", [(None, None), (with_probabilities(), with_probabilities(0.2))])
def test_a_probe_that_differs_after_the_run_leaves_its_answers_unconfirmed(lab, probes):
    serve_checkpoint(lab, 5, probes[0])
    old = lab.run("store_dir=other")
    swap_after(lab, 4, lambda: serve_checkpoint(lab, 5, probes[1] or (lambda call: "Another model.")))
    mixed = lab.run()
    assert ("mix two models" in warnings(mixed), check(mixed, old)) == (True, 3)
    serve_checkpoint(lab, 5, probes[0])
    assert check(lab.run(), old) == 3


def test_weights_that_the_server_says_have_changed_during_a_run_give_no_score(lab):
    def serve_from(path):
        lab.model.listing = Http(200, {"data": [{"id": "m", "root": path}]})

    serve_from("step-100")
    swap_after(lab, 1, lambda: serve_from("step-200"))
    mixed = lab.run()
    assert (column(mixed, "score"), "changed during this command" in mixed.summary["stopped"]) == ([None] * 3, True)
    serve_from("step-100")
    lab.model.script = lambda call: "Biết ơn."
    lab.requests()
    assert (lab.run().complete, lab.requests()[0]) == (True, 3)


def test_a_server_that_is_still_starting_is_identified_once_it_answers(lab):
    lab.use_items(6)
    serve_checkpoint(lab, 5)
    lab.run("limit=3")
    serve_checkpoint(lab, 1, lambda call: "Another model." if lab.model.calls else error(503, "Loading model"))
    lab.requests(), lab.model.probes.clear()
    assert (column(lab.run(), "score"), lab.requests()[0], len(lab.model.probes)) == ([1] * 6, 6, 4)
    assert (column(lab.run(), "score"), lab.requests()[0]) == ([1] * 6, 0)
    serve_checkpoint(lab, 5)
    assert column(lab.run(), "score") == [5] * 6


def test_two_replicas_that_take_turns_are_no_change(lab):
    turns = itertools.count()
    serve_checkpoint(lab, 5, lambda call: f"Replica {next(turns) % 2} on {call.prompt}")
    first = lab.run("model.concurrency=1")
    for _ in range(3):
        next(turns)
        lab.run("model.concurrency=1")
    assert lab.requests() == (3, 3)
    (table,) = vivid_exp.compare(first, lab.run("model.concurrency=1", "seed=1"))["tables"]
    assert any("Taken for one model" in note for note in table["notes"])


def test_a_revision_does_not_vouch_for_a_secret_or_for_another_address(lab, serve, monkeypatch):
    serve_checkpoint(lab, 5)
    lab.model.script = lambda call: f"Answer ({call.headers.get('x-api-key', '3')[-1]})"
    for key in "51":
        monkeypatch.setenv("GATE", f"virtual-{key}")
        assert values(lab.run("model.revision=1", "+model.headers.X-Api-Key='${oc.env:GATE}'"))["mean"] == int(key)
    other = serve(lambda call: "Answer (0)")
    lab.run("model.revision=1", f"model.base_url={other.url}", f"model.same_as={lab.model.url}")
    assert values(lab.run("model.revision=1"))["mean"] == 3

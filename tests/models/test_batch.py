import json
import signal
from pathlib import Path

import pytest
from batches import Batches
from endpoint import error, first_token
from helpers import column, finish, start, wait_for

from vivid_exp.models.http import batch

BATCHED = ("model.batch=true", "model.price_in=1", "model.price_out=10")
pytestmark = pytest.mark.usefixtures("quick_retries")


def test_model_and_judge_in_batches_at_half_the_price(lab):
    answers, verdicts = Batches(lab.model), Batches(lab.judge)
    lab.judge.script = lambda call: (
        "Hừm." if (call.phrase, call.attempt) == ("câu số 1", 0) else f"Điểm: {call.phrase[-1]}"
    )
    result = lab.run(*BATCHED, "judge.model.batch=true")
    assert (column(result, "score"), column(result, "prediction")[2]) == ([0, 1, 2], "Lời giải cho câu số 2")
    assert (answers.sizes(), verdicts.sizes()) == ([3], [3, 1])
    assert {call.headers["through"] for call in lab.model.calls + lab.judge.calls} == {"batch"}
    assert result.summary["usage"]["model"]["now"]["usd"] == pytest.approx(3 * 40e-6 / 2)
    lab.requests()
    assert (lab.run(*BATCHED[1:]).summary["usage"]["model"]["total"]["usd"], lab.requests()) == (
        pytest.approx(60e-6),
        (0, 0),
    )


def test_a_large_job_is_split(lab, monkeypatch):
    monkeypatch.setattr(batch, "MOST_REQUESTS", 2)
    service = Batches(lab.model)
    assert (lab.run(*BATCHED).complete, service.sizes()) == (True, [2, 1])


def submit_and_kill(lab):
    service = Batches(lab.model)
    service.ends_as = None
    process = start(*lab.args(*BATCHED))
    wait_for(lambda: any(b'"id"' in path.read_bytes() for path in Path("reply_store").rglob("batches/*.json")))
    process.kill()
    finish(process)
    return service


@pytest.mark.parametrize("id_was_saved", [True, False])
@pytest.mark.slow
def test_a_killed_run_collects_its_batch_and_keeps_what_it_no_longer_needs(lab, id_was_saved):
    service = submit_and_kill(lab)
    if not id_was_saved:
        (note,) = Path("reply_store").rglob("batches/*.json")
        note.write_text(json.dumps({key: value for key, value in json.loads(note.read_bytes()).items() if key != "id"}))
    service.ends_as = "completed"
    assert lab.run(*BATCHED, "limit=1").complete
    assert (lab.run(*BATCHED).complete, service.sizes(), len(lab.model.calls)) == (True, [3], 3)


def test_a_lost_confirmation_does_not_submit_twice(lab):
    service = Batches(lab.model)
    service.drops_next_reply = True
    assert (lab.run(*BATCHED).complete, service.sizes()) == (True, [3])


def test_failed_and_expired_requests_are_unscored_and_a_rerun_submits_them_alone(lab):
    service = Batches(lab.model)
    service.ends_as, service.finishes = "expired", 2
    lab.model.script = lambda call: error(500, "oops") if call.number == 0 else "Biết ơn."
    result = lab.run(*BATCHED)
    assert column(result, "score") == [None, 4, None]
    assert ("oops" in column(result, "error")[0], "expired" in column(result, "error")[2]) == (True, True)
    service.ends_as, service.finishes = "completed", None
    assert (lab.run(*BATCHED).complete, service.sizes()) == (True, [3, 2])


def test_a_failed_batch_gives_its_reason(lab):
    service = Batches(lab.model)
    service.ends_as = "failed"
    assert "Enqueued token limit" in next(iter(lab.run(*BATCHED).summary["errors"]))
    service.ends_as = "completed"
    assert (lab.run(*BATCHED).complete, service.sizes()) == (True, [3, 3])


@pytest.mark.slow
def test_a_job_beyond_the_enqueued_token_limit_goes_in_parts_that_fit(lab):
    lab.use_items(30)
    service = Batches(lab.model)
    service.token_limit = 1000
    assert lab.run(*BATCHED).complete
    ended = [(batch["status"], size) for batch, size in zip(service.created, service.sizes(), strict=True)]
    assert ended[0] == ("failed", 30)
    assert sum(size for status, size in ended if status == "completed") == len(lab.model.calls) == 30
    assert len(ended) < 10


def test_a_queue_that_stays_full_stops_the_run_with_the_services_reason(lab, monkeypatch):
    monkeypatch.setattr(batch, "LONGEST_FULL_QUEUE_S", 0)
    Batches(lab.model).token_limit = 0
    assert "Limit: 0 enqueued tokens" in lab.run(*BATCHED).summary["stopped"]
    assert not list(Path("reply_store").rglob("batches/*.json"))


def test_a_batch_is_sent_again_in_the_form_that_the_service_takes(lab):
    service = Batches(lab.model)
    refusal = error(400, "'top_logprobs' must be less than or equal to 5.", param="top_logprobs")
    lab.model.script = lambda call: refusal if call.body["top_logprobs"] > 5 else first_token({"A": 0.9})
    assert lab.task("swordsman_imp", "task.data=sample", "task.mode=logprob", "limit=2", *BATCHED).complete
    assert service.sizes() == [2, 2]


@pytest.mark.slow
def test_a_sweep_submits_all_its_batches_before_any_has_ended_and_each_request_once(lab):
    answers, verdicts = Batches(lab.model), Batches(lab.judge)
    answers.ends_as = verdicts.ends_as = None
    lab.model.script = lambda call: f"{call.body['model']}: {call.phrase}"
    swept = ("model.name=m,j", "judge.model.name=j,m", "judge.model.batch=true")
    process = start("-m", *lab.args(*BATCHED, *swept))
    for service, requests in ((answers, 6), (verdicts, 12)):
        wait_for(lambda: sum(service.sizes()) == requests)  # noqa: B023
        service.ends_as = "completed"
    assert (finish(process)[0], lab.requests()) == (0, (6, 12))


@pytest.mark.slow
def test_ctrl_c_leaves_a_sweeps_batches_to_be_collected(lab):
    service = Batches(lab.model)
    service.ends_as = None
    job = ("-m", *lab.args(*BATCHED, "model.name=m,j"))
    process = start(*job)
    wait_for(lambda: len(service.created) == 2)
    process.send_signal(signal.SIGINT)
    assert finish(process)[0] == 3
    service.ends_as = "completed"
    assert (finish(start(*job))[0], service.sizes()) == (0, [3, 3])


@pytest.mark.slow
def test_a_waiting_batch_is_collected_by_a_command_without_batch(lab):
    service = submit_and_kill(lab)
    service.ends_as, service.finishes = "expired", 2
    lab.use_items(4)
    assert (lab.run().complete, service.sizes()) == (True, [3])
    assert sorted(call.headers.get("through", "live") for call in lab.model.calls) == ["batch", "batch", "live", "live"]
    assert not list(Path("reply_store").rglob("batches/*.json"))

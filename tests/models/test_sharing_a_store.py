"""Processes that work on one store at the same time."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from helpers import cli

from vivid_exp.models import claims


@pytest.mark.slow
def test_two_runs_started_together_pay_once(lab):
    lab.use_items(60)
    usual, lab.model.script = lab.model.script, lambda call: time.sleep(0.3) or usual(call)
    cli("--version")
    with ThreadPoolExecutor() as pool:
        ended = list(pool.map(lambda _: cli(*lab.args("model.concurrency=8")), range(2)))
    assert ([status for status, _ in ended], lab.requests()) == ([0, 0], (60, 60))
    assert list(Path("reply_store").glob("*/*/claims/*")) == []


def test_the_claim_of_a_dead_or_silent_process_is_taken_over(monkeypatch):
    first, second = claims.Claims(Path("claims")), claims.Claims(Path("claims"))
    assert (first.take("a"), second.take("a"), second.take("a")) == (True, False, False)
    Path("claims/dead").write_text(Path("claims/a").read_text().replace(str(os.getpid()), "99999999", 1))
    Path("claims/far").write_text("1 another-host")
    assert [second.take(name) for name in ("dead", "dead", "far", "far")] == [False, True, False, False]
    monkeypatch.setattr(claims, "_STALE_S", -1)
    assert [second.take("far"), second.take("far")] == [False, True]
    first.close(), second.close()


def test_of_two_processes_that_find_one_dead_claim_only_one_gets_it(monkeypatch):
    quick, slow = claims.Claims(Path("claims")), claims.Claims(Path("claims"))
    quick.take("a")
    Path("claims/dead").write_text(Path("claims/a").read_text().replace(str(os.getpid()), "99999999", 1))
    look, overtaken = slow._is_abandoned, []

    def look_and_be_overtaken(claim):
        found = look(claim)
        if not overtaken:
            overtaken.extend([quick.take("dead"), quick.take("dead")])
        return found

    monkeypatch.setattr(slow, "_is_abandoned", look_and_be_overtaken)
    assert ([slow.take("dead"), slow.take("dead")], overtaken) == ([False, False], [False, True])
    quick.close(), slow.close()

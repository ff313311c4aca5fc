import errno
import signal
import threading
import time
from dataclasses import replace
from io import FileIO
from pathlib import Path

import pytest
from helpers import (
    cli,
    column,
    finish,
    idioms,
    items,
    last_folder,
    last_summary,
    start,
    stored_replies,
    wait_for,
    write_csv,
)

from vivid_exp import ConfigError
from vivid_exp.core.requests import Message, Reply, Request, Token
from vivid_exp.core.text import digest
from vivid_exp.models import store
from vivid_exp.models.store import Store, request_key


def test_repeats_are_separate_samples_and_only_new_ones_are_asked_for(lab):
    lab.model.script = lambda call: f"lời giải {call.number}"
    first = lab.run("repeats=3")
    assert len(set(column(first, "prediction"))) == 9
    assert column(first, "repeat") == [0, 1, 2] * 3
    assert lab.requests() == (9, 9)
    assert items(lab.run("repeats=3")) == items(first)
    assert lab.requests() == (0, 0)
    assert [item for item in items(lab.run("repeats=5")) if item["repeat"] < 3] == items(first)
    assert lab.requests() == (6, 6)


def test_a_finished_run_needs_no_endpoint(lab):
    first = lab.run()
    lab.model.close()
    lab.judge.close()
    again = lab.run()
    assert items(again) == items(first)
    assert again.summary["metrics"] == first.summary["metrics"]
    assert again.summary["usage"]["model"]["now"]["requests"] == 0
    assert again.summary["usage"]["model"]["total"] == first.summary["usage"]["model"]["now"]


@pytest.mark.parametrize(
    ("change", "requests"),
    [
        ("model.name=j", (3, 0)),  # the same answers come back, and their verdicts are saved
        ("model.temperature=0.2", (3, 0)),
        ("model.max_tokens=151", (3, 0)),
        ("+model.extra_body.top_p=0.5", (3, 0)),
        ("+model.chat_template_kwargs.enable_thinking=false", (3, 0)),
        ("seed=1", (3, 3)),
        ("judge.strategy=cot", (0, 3)),
        ("judge.model.name=m", (0, 3)),
        ("model.temperature=0.7", (0, 0)),
        ("model.concurrency=1", (0, 0)),
        ("model.api_key_env=ANOTHER_KEY", (0, 0)),
        ("hardware=cpu", (0, 0)),
    ],
)
def test_only_what_changed_is_asked_again(lab, monkeypatch, change, requests):
    monkeypatch.setenv("ANOTHER_KEY", "another-key")
    lab.run()
    lab.requests()
    assert lab.run(change).complete
    assert lab.requests() == requests


def test_two_endpoints_with_one_model_name_stay_apart(lab, serve):
    lab.run()
    other = serve(lambda call: "khác")
    assert column(lab.run(f"model.base_url={other.url}"), "prediction") == ["khác"] * 3


def test_row_order_changes_nothing_and_an_edited_reference_only_its_verdict(lab):
    rows = idioms(8)
    write_csv("data.csv", rows)
    first = lab.run("prompt=few_shot")
    lab.run()
    lab.requests()
    write_csv("data.csv", rows[::-1])
    assert items(lab.run("prompt=few_shot")) == items(first)[::-1]
    assert lab.requests() == (0, 0)
    write_csv("data.csv", [(rows[0][0], "đã sửa"), *rows[1:]])
    assert column(lab.run(), "id") == column(first, "id")
    assert lab.requests() == (0, 1)


def test_equal_requests_are_paid_for_once(lab):
    write_csv("data.csv", [("một câu", "nghĩa a"), ("một câu", "nghĩa b")])
    first, second = column(lab.run(), "id")
    assert second == f"{first}-2"
    assert lab.requests() == (1, 2)


def test_the_key_follows_images_and_constraints_and_is_stable():
    request = Request((Message("user", "Chào"),), temperature=0.0, max_tokens=5, sample=(0,))
    others = [replace(request, messages=(Message("user", "Chào", (image,)),)) for image in (b"a", b"b")]
    others += [replace(request, pattern="[0-5]"), replace(request, temperature=None), replace(request, top_logprobs=1)]
    assert len({request_key(each) for each in [request, *others]}) == 6
    # Stored replies are found by this value: a change here makes every user pay again.
    assert request_key(request) == "166676f33e776b36f8ef38fd7590844296f2ed41e3b66272e2227af57ea3d843"


def earliest_reply(opened, key):
    return next((stored.reply for stored in opened.replies(key)), None)


def test_a_reply_comes_back_whole_and_a_damaged_one_not_at_all(tmp_path, caplog):
    reply = Reply("a\u2028\x00\ud800\n4", reasoning="r", cut_off=True, tokens=(Token("4", -0.1, (("4", -0.1),)),))
    first = Store(tmp_path, {"name": "../m"})
    first.put("a" * 64, reply)
    first.put("b" * 64, Reply("Điểm: 4"))
    first.close()
    (path,) = (tmp_path / "v1").glob("*/*.jsonl")
    path.write_bytes(path.read_bytes().replace("Điểm: 4".encode(), "Điểm: 5".encode()))
    reopened = Store(tmp_path, {"name": "../m", "a_later_setting": None})
    assert (earliest_reply(reopened, "a" * 64), earliest_reply(reopened, "b" * 64)) == (reply, None)
    assert f"{path} has damaged lines" in caplog.text

    reopened.put("b" * 64, Reply("Điểm: 3"))
    reopened.close()
    caplog.clear()
    assert earliest_reply(Store(tmp_path, {"name": "../m"}), "b" * 64) == Reply("Điểm: 3")
    assert not caplog.text


def test_among_many_files_the_earliest_reply_wins(tmp_path):
    writers = [Store(tmp_path, {"name": "m"}) for _ in range(3)]
    for number, writer in enumerate(writers):
        for n in range(1000 * number, 1000 * number + 2000):
            writer.put(digest(n), Reply(f"{number}" * (n % 500)))
        writer.close()
    reopened = Store(tmp_path, {"name": "m"})
    expected = [Reply(f"{max(n // 1000 - 1, 0)}" * (n % 500)) for n in range(4000)]
    assert [earliest_reply(reopened, digest(n)) for n in range(4001)] == [*expected, None]


def test_a_store_that_cannot_be_written_is_found_before_paying(lab):
    Path("a_file").touch()
    with pytest.raises(ConfigError, match="store_dir"):
        lab.run("store_dir=a_file")
    assert lab.requests() == (0, 0)


def test_a_full_disk_stops_the_spending(lab, monkeypatch):
    class FullDisk(FileIO):
        def write(self, _):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(store, "FileIO", FullDisk)
    lab.use_items(20)
    assert "No space left" in lab.run("model.concurrency=1").summary["stopped"]
    assert lab.requests() == (1, 0)


def hang_after(endpoint, count):
    """Answer `count` more calls, then hold the rest until the returned event is set."""
    release, limit = threading.Event(), len(endpoint.calls) + count

    def script(call):
        if call.number >= limit:
            release.wait(120)
        return f"Lời giải cho {call.phrase}"

    endpoint.script = script
    return release


@pytest.mark.slow
def test_killed_twice_with_a_torn_line_only_what_was_in_flight_is_asked_again(lab):
    lab.use_items(30)
    args = lab.args("model.concurrency=4")
    for saved in (10, 20):
        expected_calls = len(lab.model.calls) + 10 + 4
        release = hang_after(lab.model, 10)
        process = start(*args)
        wait_for(lambda s=saved, n=expected_calls: stored_replies() == 2 * s and len(lab.model.calls) == n)
        process.kill()
        finish(process)
        release.set()
        for path in Path("reply_store").rglob("*.jsonl"):
            with path.open("ab") as file:
                file.write(path.read_bytes()[:100])

    status, output = cli(*args)
    assert status == 0
    assert "Warning" not in output
    assert lab.requests() == (30 + 4 + 4, 30)
    usage = last_summary()["usage"]["model"]
    assert (usage["now"]["requests"], usage["total"]["requests"], usage["total"]["input_tokens"]) == (10, 30, 300)
    assert items(last_folder()) == items(lab.run("store_dir=undisturbed"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow
def test_a_signal_ends_the_run_without_waiting_for_the_endpoint(lab, number):
    lab.use_items(12)
    release = hang_after(lab.model, 5)
    process = start(*lab.args())
    wait_for(lambda: stored_replies() == 10)
    time.sleep(2)  # A verdict is stored a moment before its item has the score.
    process.send_signal(number)
    status, output = finish(process, timeout=60)
    release.set()
    assert status == 3
    assert "Run the same command again" in output
    assert last_summary()["statuses"] == {"pending": 7, "ok": 5}
    lab.requests()
    assert cli(*lab.args())[0] == 0
    assert lab.requests() == (7, 7)


@pytest.mark.slow
def test_a_signal_ends_a_whole_sweep(lab):
    release = hang_after(lab.model, 0)
    process = start("-m", *lab.args("seed=1,2"))
    wait_for(lambda: len(lab.model.calls) == 3)
    process.terminate()
    assert finish(process, timeout=60)[0] == 3
    release.set()
    assert lab.requests() == (3, 0)

"""No secret is written anywhere, whichever setting held it."""

import json
import shutil
from pathlib import Path

import pytest
from endpoint import error
from helpers import cli

import vivid_exp
from vivid_exp import ConfigError
from vivid_exp.cli.commands import run_command

SECRET = "hunter2-9Xq"


def files_with(text):
    return [str(path) for path in Path().rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


@pytest.fixture(autouse=True)
def variable(monkeypatch):
    monkeypatch.setenv("GW", SECRET)


@pytest.mark.slow
def test_no_secret_from_the_environment_reaches_a_file_and_a_rerun_reads_the_variable_again(lab, monkeypatch):
    lab.model.script = lambda call: error(400, f"Bad: {call.body}") if call.phrase == "câu số 1" else "Biết ơn."
    given = [
        *(f"+model.{key}='${{oc.env:GW}}'" for key in ("extra_body.api_key", "extra_body.a.b", "headers.Cookie")),
        "+judge.model.chat_template_kwargs.x='Bearer ${oc.env:GW}'",
        f"judge.model.base_url='{lab.judge.url}/${{oc.env:GW}}/v1'",
    ]
    status, output = cli("-m", *lab.args(*given, "tracking.uri=sqlite:///mlflow.db", "hydra.sweep.dir=study"))
    assert (status, SECRET in output, files_with(SECRET), Path("mlflow.db").is_file()) == (3, False, [], True), output
    assert lab.model.calls[0].body["a"] == {"b": SECRET}
    lab.requests()
    monkeypatch.setenv("GW", "another-value-7")
    assert cli("rerun", "study/0", "--trust", "tracking.uri=null")[0] == 3
    assert ({call.body["api_key"] for call in lab.model.calls}, files_with("another-value-7")) == (
        {"another-value-7"},
        [],
    )


def test_a_value_from_the_environment_still_tells_runs_apart_unless_it_is_a_key(lab, monkeypatch):
    fingerprints, asked = [], []
    for name in ("api_key", "route"):
        for value in ("first-value", "second-value"):
            monkeypatch.setenv("GW", value)
            run = lab.run(f"+model.extra_body.{name}='${{oc.env:GW}}'")
            fingerprints.append(run.summary["provenance"]["fingerprints"]["model"])
            asked.append(lab.requests()[0])
    assert (asked, fingerprints[0] == fingerprints[1], fingerprints[2] == fingerprints[3]) == (
        [3, 0, 3, 3],
        True,
        False,
    )


def test_replies_that_an_earlier_release_stored_under_a_key_are_found(lab, monkeypatch):
    override = "+model.extra_body.api_key='${oc.env:GW}'"
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr("vivid_exp.models.http.hosted.split_keys", lambda body: (body, {}))
        lab.run(override)
    shutil.rmtree("outputs")
    assert (lab.run(override).complete, lab.requests()) == (True, (3, 3))


@pytest.mark.parametrize(
    "override",
    [
        f"+model.headers.Cookie='session={SECRET}'",
        f"+model.extra_body.api_key={SECRET}",
        f"+judge.model.extra_body.litellm.access_token={SECRET}",
        f"+model.extra_body.user=sk-proj-{SECRET}-0123456789abcdef",
        f"+model.headers.Authorization='${{oc.env:UNSET,Bearer {SECRET}}}'",
        f"+model.headers.Cookie='sid={SECRET}; user=${{oc.env:GW}}'",
        "prompt.system='My key is ${oc.env:MY_API_KEY}'",
    ],
)
def test_a_secret_that_would_be_saved_is_refused_and_not_echoed(lab, override, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", SECRET)
    with pytest.raises(ConfigError, match="secret") as refusal:
        lab.run(override)
    assert (SECRET in str(refusal.value), files_with(SECRET)) == (False, [])


def test_what_is_no_secret_is_saved_as_it_is(lab, monkeypatch):
    monkeypatch.setenv("SERVER", lab.model.url)
    given = ("model.base_url='${oc.env:SERVER}'", "+model.extra_body={prompt_cache_key: a, bos_token: b}")
    model = vivid_exp.run(*lab.args(*given)).summary["provenance"]["model"]
    assert (model["base_url"], model["extra_body"]) == (lab.model.url, {"prompt_cache_key": "a", "bos_token": "b"})


def test_a_setting_cannot_copy_a_secret_into_the_results(lab):
    with pytest.raises(ConfigError, match="label is saved with the results, and refers to a secret"):
        lab.run("+model.headers.Authorization='Bearer ${oc.env:GW}'", "model.label='${model.headers.Authorization}'")


def test_a_plain_word_in_an_address_is_hidden_if_its_variable_is_named_like_a_secret(lab, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "plainword")
    assert lab.run(f"model.base_url='{lab.model.url}/${{oc.env:MY_TOKEN}}/v1'").complete
    assert files_with("plainword") == []


@pytest.mark.slow
def test_a_key_that_an_earlier_release_wrote_is_not_passed_on(lab):
    path = lab.run().folder / "summary.json"
    summary = json.loads(path.read_bytes())
    del summary["provenance"]["fingerprints"]
    for model in (summary["provenance"]["model"], summary["provenance"]["settings"]["model"]):
        model["extra_body"] = {"api_key": SECRET}
    path.write_text(json.dumps(summary))
    assert vivid_exp.run(*lab.judging(f"task.predictions={path.parent}")).complete
    assert run_command("sync", [str(path.parent)]) == 0
    assert files_with(SECRET) == [str(path)]


def test_a_header_is_trimmed_and_one_with_stray_characters_is_named(lab, monkeypatch):
    monkeypatch.setenv("GW", f"{SECRET}\r\n")
    lab.run(header := "+model.headers.X-Key='${oc.env:GW}'")
    assert lab.model.calls[0].headers["x-key"] == SECRET
    monkeypatch.setenv("GW", f"“{SECRET}”")
    with pytest.raises(ConfigError, match="The header x-key holds characters"):
        lab.run(header)

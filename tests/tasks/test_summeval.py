import json
import math
import random
import re
import shutil
import zipfile
from pathlib import Path

import pandas
import pytest
from endpoint import completion
from helpers import SAMPLES, cli, column, items
from scipy import stats

from vivid_exp import ConfigError
from vivid_exp.config.composer import composer
from vivid_exp.scoring.correlation import correlations
from vivid_exp.tasks.builtin.summeval import ASPECTS, SUMMEVAL

SAMPLE = ("summeval", "task.data=sample")
ROWS = [json.loads(line) for line in (SAMPLES / "summeval_sample.jsonl").read_text().splitlines()]


def rated(call):
    """The sample's row and the aspect that a prompt asks about."""
    row = next(row for row in ROWS if f"{row['summary']}\n</summary>" in call.prompt.rpartition("<article>")[2])
    return row, re.search("|".join(ASPECTS), call.prompt)[0]


def loaded(*overrides):
    with composer() as configs:
        return SUMMEVAL.load(configs.compose(["task=summeval", "model=gpt_4o", *overrides])[0]).dataset


def test_the_released_files(real_data):
    archive = real_data / "summeval/summarization.zip"
    dev, train = loaded(f"task.data={archive}").items, loaded(f"task.data={archive}", "task.split=train").items
    assert (len(dev), len(train), len({item.id for item in dev})) == (1280, 320, 1280)
    lines = zipfile.ZipFile(archive).read("summarization/dev_summarization.tsv").decode().split("\r\n")[1:]
    assert [item.fields["source"].count('"') for item in dev] == [
        line.split("\t")[0].count('"') for line in lines[:1280]
    ]
    ratings = zipfile.ZipFile(real_data / "summeval/dev_summarization.zip").read("seg.scores").split()
    assert [float(item.fields["human"]) for item in dev] == list(map(float, ratings))

    full = loaded(f"task.data={real_data}/summeval/summeval.jsonl").items
    assert [len({item.fields[role] for item in full}) for role in ("article", "system")] == [100, 16]
    assert len(full) == 1600


def test_ratings_that_are_absent_or_do_not_fit_are_refused(real_data):
    shutil.copy(real_data / "summeval/summarization.zip", ".")
    with pytest.raises(ConfigError, match=r"no ratings by people.*task\.ratings=PATH"):
        loaded("task.data=summarization.zip")
    Path("seg.scores").write_text("3\n" * 320)
    with pytest.raises(ConfigError, match=r"320 ratings, but .* has 1280 rows"):
        loaded("task.data=summarization.zip", "task.ratings=seg.scores")


def test_aspects_are_averaged_and_correlated_as_scipy_does(lab):
    def script(call):
        row, aspect = rated(call)
        return f"Score: {row[aspect]}" if aspect == "fluency" else f"{aspect}: {1 + len(row['summary']) % 5}"

    lab.model.script = script
    result = lab.task(*SAMPLE)
    scores = [(row["fluency"] + 3 * (1 + len(row["summary"]) % 5)) / 4 for row in ROWS]
    human = [sum(row[aspect] for aspect in ASPECTS) / 4 for row in ROWS]
    assert (column(result, "score"), column(result, "human"), lab.requests()) == (scores, human, (48, 0))
    for name, function in {"kendall": stats.kendalltau, "spearman": stats.spearmanr, "pearson": stats.pearsonr}.items():
        assert result.summary["metrics"][name]["value"] == pytest.approx(function(scores, human).statistic)
    tables = result.summary["tables"]
    assert tables["aspects"]["fluency"]["kendall"]["value"] == pytest.approx(1)
    within = [stats.pearsonr(scores[n : n + 3], human[n : n + 3]).statistic for n in range(0, 12, 3)]
    assert tables["levels"]["per_article"]["pearson"]["value"] == pytest.approx(sum(within) / 4)
    between = stats.pearsonr(*([sum(values[n::3]) for n in range(3)] for values in (scores, human))).statistic
    assert tables["levels"]["per_system"]["pearson"]["value"] == pytest.approx(between)
    assert list(map(float, (result.folder / "seg.scores").read_text().split())) == scores


@pytest.mark.parametrize("reply", ["", "I cannot say.", "Score: 9"])
def test_a_blank_never_becomes_a_rating(lab, reply):
    lab.model.script = lambda call: reply if rated(call) == (ROWS[1], "fluency") else "3"
    result = lab.task(*SAMPLE)
    assert (result.complete, column(result, "score")[:3]) == (False, [3, None, 3])
    assert (result.folder / "seg.scores").read_text().split()[:3] == ["3.0", "nan", "3.0"]
    assert "kendall" not in result.summary["metrics"]
    assert any("no correlation" in warning for warning in result.summary["warnings"])
    lab.requests()
    lab.model.script = lambda call: "5"
    assert (column(lab.task(*SAMPLE), "score")[1], lab.requests()) == (3.5, (1, 0))


def test_joint_on_the_long_scale_with_a_rationale(lab):
    verdict = "It has 2 slips.\nCoherence: 80\nConsistency: 100\n**Fluency:** 60/100\nRelevance: 0"
    lab.model.script = lambda call: verdict
    result = lab.task(*SAMPLE, "limit=1", "task.joint=true", "task.scale=100", "prompt=cot")
    (item,), (call,) = items(result), lab.model.calls
    assert (item["score"], item["aspects"]) == (60, dict(zip(ASPECTS, (80, 100, 60, 0), strict=True)))
    assert "It has 2 slips." in item["prediction"]
    assert "0 (the worst) to 100" in call.prompt
    assert list(result.summary["distribution"]) == [str(point) for point in range(0, 101, 10)]
    lab.model.script = lambda call: verdict.rpartition("\n")[0]
    assert (
        "no score for relevance" in items(lab.task(*SAMPLE, "limit=1", "task.joint=true", "task.scale=100"))[0]["error"]
    )


def test_logprob_weighs_each_aspect_at_its_own_position(lab):
    tokens = []
    for score, aspect in enumerate(ASPECTS, start=1):
        top = [{"token": str(score), "logprob": math.log(0.75)}, {"token": "5", "logprob": math.log(0.25)}]
        tokens += [{"token": f"\n{aspect}: ", "logprob": 0}, {**top[0], "top_logprobs": top}]
    lab.model.script = lambda call: completion("".join(token["token"] for token in tokens), logprobs=tokens)
    (item,) = items(lab.task(*SAMPLE, "limit=1", "task.joint=true", "task.aggregation=logprob"))
    assert list(item["aspects"].values()) == pytest.approx([2, 2.75, 3.5, 4.25])


def test_sampling_draws_at_temperature_1(lab):
    lab.model.script = lambda call: str(1 + call.number % 2)
    result = lab.task(*SAMPLE, "limit=1", "task.aggregation=sampling")
    assert column(result, "score") == [pytest.approx(1.5)]
    assert [call.body["temperature"] for call in lab.model.calls] == [1] * 80
    with pytest.raises(ConfigError, match=r"Use task\.aggregation"):
        lab.task(*SAMPLE, "judge.aggregation=sampling")


def test_examples_are_rated_by_people_and_come_from_other_articles(lab):
    lab.model.script = lambda call: "3"
    lab.task(*SAMPLE, "prompt=few_shot", "prompt.shots=2")
    for call in lab.model.calls:
        row, aspect = rated(call)
        examples = re.findall(r"<summary>\n(.*)\n</summary>\nScore: (\d)", call.prompt)
        assert (len(examples), call.prompt.count(row["source"])) == (2, 1)
        assert set(examples) <= {(other["summary"], str(other[aspect])) for other in ROWS}


@pytest.mark.slow
def test_the_experiments_sweep_the_papers_two_tables(lab):
    lab.model.script = lambda call: "3"
    assert cli("experiment=summeval_styles", *lab.args("task.data=sample", "limit=1", "judge=none"))[0] == 0
    assert len({call.prompt for call in lab.model.calls}) == 3 * 4
    with composer() as configs:
        jobs = configs.jobs(["experiment=summeval_aggregations", "model=gpt_4o"])
        assert [configs.compose(job)[0].task.aggregation for job in jobs] == ["direct", "logprob", "sampling"]


@pytest.mark.slow
def test_the_interval_covers_the_truth_although_rows_of_an_article_go_together():
    draw, covered = random.Random(0), 0
    for _ in range(100):
        pairs = []
        for article in range(20):
            shared, own, other = draw.gauss(), draw.gauss(), draw.gauss()
            for _ in range(8):  # each side has a variance of 2.25, of which they share 1
                score, human = shared + own + draw.gauss(0, 0.5), shared + other + draw.gauss(0, 0.5)
                pairs.append((str(article), score, human))
        pearson = correlations(pandas.DataFrame(pairs, columns=["article", "score", "human"]))["pearson"]
        covered += pearson.low <= 1 / 2.25 <= pearson.high
    assert 89 <= covered <= 99

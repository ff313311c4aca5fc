"""A new kind of task needs its keys, its scorer and one entry in `KINDS`, and nothing else."""

from dataclasses import replace
from pathlib import Path

from helpers import column

import vivid_exp
from vivid_exp.core.transcripts import Score
from vivid_exp.scoring.scorer import Scorer
from vivid_exp.tasks.definition import KINDS, Kind
from vivid_exp.tasks.free_answers import judged_task
from vivid_exp.tasks.keys import KindKeys, RubricKeys


class BrevityKeys(KindKeys):
    most_words: int


class Brevity(Scorer):
    def __init__(self, most_words):
        self.most_words = most_words

    async def score(self, transcript, models):
        return Score(named={"brevity": len(transcript.prediction.split()) <= self.most_words})


def brevity_task(definition, keys):
    plain = judged_task(definition, RubricKeys())
    return replace(plain, build=lambda settings, further: plain.build(settings, [Brevity(keys.most_words), *further]))


def test_it_runs_is_saved_and_is_compared(lab, monkeypatch):
    monkeypatch.setitem(KINDS, "brevity", Kind(BrevityKeys, brevity_task))
    Path("t.yaml").write_text("kind: brevity\ndata: data.csv\ncolumns: {q: Meaning}\nprompt: '{{ q }}'\nmost_words: 2")
    lab.model.script = lambda call: "a b c" if "1" in call.prompt else "a"
    first, second = lab.task("t.yaml"), lab.task("t.yaml", "seed=1")
    assert (column(first, "score"), first.summary["metrics"]["brevity"]["value"]) == ([1, 0, 1], 2 / 3)
    comparison = vivid_exp.compare(first.folder, second.folder)
    assert (comparison["tables"][0]["headline"], comparison["pairs"][0]["n"]) == ("brevity", 3)

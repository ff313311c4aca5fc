"""A new kind of scoring needs its class and one line in the registry, and nothing else."""

from pathlib import Path

from helpers import column

import vivid_exp
from vivid_exp.core.transcripts import Scale
from vivid_exp.scoring.registry import SCORERS
from vivid_exp.scoring.scorer import Bounds, Declaration, Scorer, ScorerKeys, share


class Brevity(Scorer):
    class Keys(ScorerKeys):
        most_words: int

    def __init__(self, keys, task):
        super().__init__(keys, task)
        self.most_words = keys.most_words

    async def score(self, transcript, models):
        transcript.score = float(len(transcript.answer.text.split()) <= self.most_words)

    def declaration(self):
        return Declaration(headline="brevity", bounds=Bounds(low=0, high=1), scale=Scale(0, 1))

    def metrics(self, scored):
        return {"brevity": share(scored, lambda transcript: transcript.score)}


def test_it_runs_is_saved_and_is_compared(lab, monkeypatch):
    monkeypatch.setitem(SCORERS, "brevity", Brevity)
    Path("t.yaml").write_text("kind: brevity\ndata: data.csv\ncolumns: {q: Meaning}\nprompt: '{{ q }}'\nmost_words: 2")
    lab.model.script = lambda call: "a b c" if "1" in call.prompt else "a"
    first, second = lab.task("t.yaml"), lab.task("t.yaml", "seed=1")
    assert (column(first, "score"), first.summary["metrics"]["brevity"]["value"]) == ([1, 0, 1], 2 / 3)
    comparison = vivid_exp.compare(first.folder, second.folder)
    assert (comparison["tables"][0]["headline"], comparison["pairs"][0]["n"]) == ("brevity", 3)

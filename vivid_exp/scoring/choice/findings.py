"""What a run of choices shows about each label, and about the positions of the options."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from vivid_exp.core.transcripts import Transcript
from vivid_exp.scoring.scorer import Findings, share
from vivid_exp.stats.classification import f1_scores
from vivid_exp.stats.estimates import Estimate, Grid, in_clusters, share_with_interval

NO_LABEL = "(no answer)"


def label_findings(scored: Sequence[Transcript], labels: Sequence[str], several: bool) -> Findings:
    references = [transcript.item.fields["reference"] for transcript in scored]
    picks = [transcript.details["chosen"] or [NO_LABEL] for transcript in scored]
    right = np.array([np.isin(labels, reference.split("; ")) for reference in references])
    chosen = np.array([np.isin(labels, own) for own in picks])
    metrics, by_label = f1_scores(right, chosen, labels, [own.item.cluster or own.item.id for own in scored])
    metrics["majority_baseline"] = Estimate(value=max(Counter(references).values()) / len(scored))
    if several:
        return Findings(metrics, {"labels": by_label})
    del metrics["micro_f1"]  # With one label for each item, it says little more than the accuracy.
    pairs = Counter((reference, own[0]) for reference, own in zip(references, picks, strict=True))
    confusion: Grid = {label: {got: pairs[label, got] for got in [*labels, NO_LABEL]} for label in labels}
    return Findings(metrics, {"labels": by_label, "confusion": confusion})


def position_findings(transcripts: Sequence[Transcript], keys: Sequence[str]) -> Findings:
    """The transcripts hold every rotation of each item's options."""
    scored = [transcript for transcript in transcripts if transcript.is_scored]

    def share_choosing(key: str) -> Estimate:
        return share(scored, lambda transcript: transcript.details["chosen_key"] == key)

    when_right = {key: [own for own in scored if key in own.details["right_key"].split(", ")] for key in keys}
    accuracies = {key: share(own, lambda transcript: transcript.score == 1) for key, own in when_right.items() if own}
    values = [accuracy.value for accuracy in accuracies.values()]
    metrics = {"position_bias": Estimate(value=max(values) - min(values))}

    rounds: dict[tuple[str, int], list[Transcript]] = {}
    for transcript in transcripts:
        rounds.setdefault((transcript.item.id, transcript.repeat), []).append(transcript)
    if finished := [own for own in rounds.values() if all(transcript.is_scored for transcript in own)]:
        picks = [[transcript.details["chosen"] for transcript in own] for own in finished]
        steady = [None not in own and own.count(own[0]) == len(own) for own in picks]
        metrics["consistency"] = share_with_interval(in_clusters([own[0].item.id for own in finished], steady))
    positions: Grid = {key: {"chosen": share_choosing(key), "accuracy": accuracies.get(key)} for key in keys}
    return Findings(metrics, {"positions": positions})

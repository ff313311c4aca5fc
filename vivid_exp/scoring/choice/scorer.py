"""A choice is right or wrong, with no judge. A run of choices also shows how each label and each position fared."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean

from vivid_exp.core.questions import Question
from vivid_exp.core.text import shortened
from vivid_exp.core.transcripts import Item, Scale, Score, Status, Transcript
from vivid_exp.models.model import Models
from vivid_exp.scoring.metrics import Declaration, Metric, Share, label_metrics, right_labels
from vivid_exp.scoring.record import Record
from vivid_exp.scoring.scorer import Findings, Scorer
from vivid_exp.stats.classification import label_flags, results_by_label
from vivid_exp.stats.estimates import Estimate, Grid, in_clusters, share_with_interval

NO_LABEL = "(no answer)"
_LOW_MASS = 0.5
_MANY_UNREAD = 0.05


class ChoiceScorer(Scorer):
    def __init__(self, items: Sequence[Item], labels: Sequence[str]) -> None:
        """There are no `labels` where each item has options of its own."""
        self._labels = labels
        self._questions = {item.id: item.question for item in items if item.question}
        self._several = any(question.takes_several for question in self._questions.values())

    async def score(self, transcript: Transcript, models: Models) -> Score:
        question, choice = transcript.item.question, transcript.choice
        assert question and choice
        if choice.places is None:
            return Score(0.0, status=Status.NO_OPTION if transcript.has_answered else None)
        is_right = choice.places == question.right if question.takes_several else choice.places <= question.right
        chosen = ", ".join(question.names_of(choice.places)) or "none"
        note = f"chose {chosen}; the right key was {question.keys_of(question.right)}"
        return Score(float(is_right), note=note, vote=chosen)

    def declare(self, scores: Sequence[Score]) -> Declaration:
        definitions: dict[str, Metric] = {"accuracy": Share()}
        if self._labels:
            definitions |= label_metrics(self._labels, self._several)
        return Declaration(headline="accuracy", definitions=definitions, scale=Scale(0, 1))

    def reserved_names(self) -> list[str]:
        return [*super().reserved_names(), "chance", "position_bias", "consistency", "kept_in_order"]

    def findings(self, records: Sequence[Record]) -> Findings:
        found = Findings()
        scored = [record for record in records if record.is_scored]
        if not scored:
            return found
        questions = [self._questions[record.id] for record in scored]
        if self._labels:
            found.tables = _label_tables(scored, self._labels, self._several)
            right_answers = Counter(record.inputs["reference"] for record in scored)
        else:
            found.metrics["chance"] = Estimate(value=fmean(len(each.right) / len(each.keys) for each in questions))
            right_answers = Counter(str(record.right_key) for record in scored)
        found.metrics["majority_baseline"] = Estimate(value=max(right_answers.values()) / len(scored))

        unmoved = {item_id for item_id, question in self._questions.items() if question.is_kept_in_order}
        rotated = [record for record in records if record.rotation is not None and record.id not in unmoved]
        if any(record.is_scored for record in rotated):
            _add_positions(found, rotated, max(questions, key=lambda question: len(question.keys)))
        if unmoved:
            found.metrics["kept_in_order"] = Estimate(value=len(unmoved))
            found.warnings.append(
                f'The options keep their order in {len(unmoved)} of the items, where one such as "Both A and B" '
                "refers to the others."
            )
        found.warnings += _about_unread(scored)
        return found


def _label_tables(scored: Sequence[Record], labels: Sequence[str], several: bool) -> dict[str, Grid]:
    right = [right_labels(record) for record in scored]
    chosen = [record.chosen or [NO_LABEL] for record in scored]
    tables = {"labels": results_by_label(label_flags(right, labels), label_flags(chosen, labels), labels)}
    if not several:
        pairs = Counter((wanted[0], given[0]) for wanted, given in zip(right, chosen, strict=True))
        tables["confusion"] = {label: {got: pairs[label, got] for got in [*labels, NO_LABEL]} for label in labels}
    return tables


def _add_positions(found: Findings, records: Sequence[Record], longest: Question) -> None:
    """The records hold every rotation of each item's options."""
    scored = [record for record in records if record.is_scored]
    positions: Grid = {}
    accuracies = []
    for key in longest.keys:
        when_right = [record for record in scored if key in str(record.right_key).split(", ")]
        accuracy = _share(when_right, [record.score == 1 for record in when_right]) if when_right else None
        chosen = _share(scored, [record.chosen_key == key for record in scored])
        positions[key] = {"chosen": chosen, "accuracy": accuracy}
        if accuracy:
            accuracies.append(accuracy.value)
    found.tables["positions"] = positions
    found.metrics["position_bias"] = Estimate(value=max(accuracies) - min(accuracies))

    rounds = defaultdict(list)
    for record in records:
        rounds[record.id, record.repeat].append(record)
    finished = [rotations for rotations in rounds.values() if all(record.is_scored for record in rotations)]
    if finished:
        steady = [
            first.chosen is not None and all(other.chosen == first.chosen for other in others)
            for first, *others in finished
        ]
        ids = [rotations[0].id for rotations in finished]
        found.metrics["consistency"] = share_with_interval(in_clusters(ids, steady))


def _share(records: Sequence[Record], flags: Sequence[bool]) -> Estimate:
    return share_with_interval(in_clusters([record.cluster or record.id for record in records], flags))


def _about_unread(scored: Sequence[Record]) -> list[str]:
    warnings = []
    unread = [record for record in scored if record.status is Status.NO_OPTION]
    if len(unread) > _MANY_UNREAD * len(scored):
        shown = "".join(f"\n  {record.id}: {shortened(record.prediction or '')}" for record in unread[:3])
        warnings.append(f"{len(unread)} of {len(scored)} replies were read as no_option, such as:{shown}")
    if low := sum(record.option_mass is not None and record.option_mass < _LOW_MASS for record in scored):
        warnings.append(
            f"In {low} of {len(scored)} replies the options held under half of the first token's probability, "
            "so the model meant to start otherwise. Compare with task.mode=chat."
        )
    return warnings

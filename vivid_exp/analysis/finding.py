"""A comparison's result in one or two plain sentences, which claim no more than its tests show."""

from collections import Counter
from collections.abc import Sequence

from vivid_exp.results.comparison import Comparison, Effect, JudgesAgainstPeople, Leaderboard, Race, System
from vivid_exp.results.numbers import estimate_text, number_text
from vivid_exp.stats.paired import ALPHA

_MOST_NAMED = 3
_PLURALS = {"model": "models", "prompt": "prompts", "run": "runs", "prompt.template": "wordings"}


def finding_of(comparison: Comparison) -> str:
    if comparison.race:
        return _of_race(comparison.race)
    if comparison.leads_with_overall:
        return _over_tasks(comparison)
    table = comparison.main_table
    systems = comparison.systems_in(table)
    effects = [effect for effect in comparison.effects if effect.table == table.table]
    judges = next((found for found in comparison.judges if len(found.judges) > 1), None)
    if judges and len(systems) == 1:
        return _of_judges(judges)
    where = f"in table {table.table}" if len(comparison.tables) > 1 else ""
    if table.judge and any(other.task == table.task and other.judge != table.judge for other in comparison.tables):
        where = f"with the judge {table.judge}"
    if not effects:
        return _sentence(where, _of_one_run(table, systems))
    for_people = all(value.corrected for effect in effects for value in effect.values)
    whose = "for people" if for_people else "by the judge alone" * any(system.rated for system in systems)
    ranked = sum(bool(system.rank) for system in systems)
    among = f"among the {ranked} of {len(systems)} runs that have a rank" * (ranked < len(systems))
    first, *others = (_of_effect(effect, table, for_people) + _caveats(effect, table, for_people) for effect in effects)
    return f"{_sentence(where, whose, among, first)} {_sentence('; '.join(others))}".strip()


def _sentence(*parts: str) -> str:
    """Only our own opening words get a capital, since a name must stay as it is."""
    text = ", ".join(filter(None, parts))
    is_ours = text.startswith(
        ("in table ", "with the judge ", "for people", "by the judge", "among the ", "no two ", "no run ")
    )
    return text and f"{text[0].upper() if is_ours else text[0]}{text[1:]}."


def _listed(names: Sequence[str], plural: str, joint: str = "and") -> str:
    if len(names) > _MOST_NAMED:
        return f"{len(names)} {plural}"
    return f" {joint} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def plural_of(settings: Sequence[str]) -> str:
    """What the values of these settings, taken together, are called."""
    return _PLURALS.get(settings[0], f"values of {settings[0]}") if len(settings) == 1 else "combinations"


def _of_effect(effect: Effect, table: Leaderboard, for_people: bool) -> str:
    def named(value: str) -> str:
        return value if effect.setting in _PLURALS else f"{effect.setting}={value}"

    values = effect.in_order(for_people, table.higher_is_better)
    best = values[0]
    leader = named(best.name)
    plural = plural_of([effect.setting])
    gaps = [effect.lead(best.name, value.name, for_people) for value in values[1:]]
    tested = [gap for gap in gaps if gap]
    top = "highest" if table.higher_is_better else "lowest"
    if len(tested) < len(gaps):
        return f"{leader} has the {top} {table.headline} of {len(values)} {plural}, but no test covers them all"
    nearest = tested[0]
    size = estimate_text(nearest.estimate.times(1 if table.higher_is_better else -1), table.bounds)
    often = f"for {nearest.holds_in} of {nearest.of} {plural_of(effect.over)}" * (nearest.of > 1)
    undecided = [named(gap.other) for gap in tested if gap.p_adjusted >= ALPHA]
    if not undecided:
        side = "above" if table.higher_is_better else "below"
        lead = ", ".join(filter(None, [f"{size} {side} {named(nearest.other)}", often]))
        if 2 * nearest.holds_in <= nearest.of and nearest.of > 1:
            lead = f"on average {lead}"
        return f"{leader} is {lead}" if len(values) == 2 else f"{leader} is the best of {len(values)} {plural}: {lead}"
    if len(values) == 2:
        ahead = often and f", and {leader} is ahead {often}"
        return f"{leader} and {undecided[0]} are not told apart: the gap is {size}{ahead}"
    adjusted = ((pair.corrected if for_people and pair.corrected else pair).p_adjusted for pair in effect.pairs)
    if all(p >= ALPHA for p in adjusted):
        return f"no two of the {len(values)} {plural} are told apart"
    score = number_text(best.score(for_people).value, table.bounds)
    rivals = _listed(undecided, f"other {plural}", "or")
    leads = "leads" if abs(nearest.estimate.value) > 1e-12 else "shares the lead of"
    return f"{leader} {leads} the {len(values)} {plural} with {score}, but is not told apart from {rivals}"


def _caveats(effect: Effect, table: Leaderboard, for_people: bool) -> str:
    leader = effect.in_order(for_people, table.higher_is_better)[0].name
    caveats = ""
    if any(pair.reversed_in for pair in effect.pairs if leader in (pair.a, pair.b)):
        caveats += f", and the order differs between {plural_of(effect.over)}"
    if effect.left_out:
        more = len(effect.left_out) - _MOST_NAMED
        names = "; ".join(effect.left_out[:_MOST_NAMED]) + f" and {more} more" * (more > 0)
        caveats += f" (left out, for want of a complete run: {names})"
    return caveats


def _of_one_run(table: Leaderboard, systems: Sequence[System]) -> str:
    best = min(systems, key=lambda system: not system.rank)
    if not (best.rank and best.estimate):
        return "no run has all its scores, so there is no ranking"
    found = f"{best.name} scores {estimate_text(best.estimate, table.bounds)}"
    if corrected := best.metrics.get("corrected_mean"):
        found += f" by the judge, and {estimate_text(corrected, table.bounds)} for people"
    return found + "; no other run has a rank" * (len(systems) > 1)


def _of_race(race: Race) -> str:
    # A race tests in every round, so it may leave open a pair that the table's single test tells apart.
    outcome = f"leads, but the race could not drop {'; '.join(race.undecided)}" if race.undecided else "is the best"
    return (
        f"After round {race.rounds}, {race.best} {outcome}. The race paid for {race.spent_share:.0%} of the items, "
        f"and saved {1 - race.spent_share:.0%}."
    )


def _over_tasks(comparison: Comparison) -> str:
    """No test spans the tasks, so each task's own tests say who is best."""
    first = comparison.overall[0]
    leaders = _listed([system.name for system in comparison.overall if system.rank == 1], "systems")
    whose = ", by the judges alone" * any(system.rated for system in comparison.systems)
    by_task = Counter(system.table for system in comparison.systems)
    is_partial = any(by_task[number] > len(comparison.overall) for number in comparison.overall_tables.values())
    among = f", among the {len(comparison.overall)} systems that have a rank in each" * is_partial
    over = f"Over {len(first.tasks)} tasks{whose}"
    mean = f"{over}{among}, the highest mean is that of {leaders}: {estimate_text(first, None)}."
    winners = []
    for task, number in comparison.overall_tables.items():
        ranked = [system for system in comparison.systems if system.table == number and system.rank]
        if len(ranked) > 1 and all(system.tied_with_best is False for system in ranked[1:]):
            winners.append(f"{ranked[0].name} on {task}")
    if len(comparison.overall) == 1:
        return f"{over}, {first.name} has a mean of {estimate_text(first, None)}."
    if len(winners) > _MOST_NAMED:
        return f"{mean} The tests single out a best run on {len(winners)} of the tasks."
    return f"{mean} The tests single out {'; '.join(winners) or 'no best run on any task'}."


def _of_judges(found: JudgesAgainstPeople) -> str:
    best, *others = found.judges
    measure = best.metrics.get(found.measure)
    figure = f", with a {found.measure} of {estimate_text(measure, None)}" if measure else ""
    undecided = [judge.judge for judge in others if judge.p_against_best is None or judge.p_against_best >= ALPHA]
    rest = "is shown to beat every other"
    if undecided:
        rest = f"is not told apart from {_listed(undecided, 'other judges', 'or')}"
    return f"Of {len(found.judges)} judges, {best.judge} agrees best with people{figure}. It {rest}."

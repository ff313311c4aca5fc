"""A sweep's parent run: its finding, its leaderboard, its settings, and the curve over its steps."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

from vivid_exp.analysis.comparison import compare_runs
from vivid_exp.core.errors import ConfigError
from vivid_exp.core.text import printable
from vivid_exp.render.comparison import FILES, FOLDERS
from vivid_exp.render.grids import TableGrids
from vivid_exp.render.leaderboard import markdown_text, to_markdown
from vivid_exp.results.comparison import Comparison
from vivid_exp.results.manifest import Manifest
from vivid_exp.results.saved_run import load_runs, load_summary
from vivid_exp.results.sweep_file import SWEEP_FILE, Sweep
from vivid_exp.tracking.values import LONGEST_PARAMETER, legal_name, milliseconds, step_of

_DESCRIPTION = "mlflow.note.content"
_ALL_RUNS = "[All runs]"
_OF_RUNS = "workflowType=machine_learning"
_LONGEST_DESCRIPTION = 5000  # Older servers refuse a longer tag.


def parent_run(client: Any, experiment_id: str, sweep: Sweep, task: str, users_tags: Mapping[str, str]) -> str:
    """The id of the sweep's parent run. Each experiment gets one, since MLflow nests runs only within an experiment."""
    about = sweep.content
    if found := client.search_runs([experiment_id], f"tags.sweep_id = '{about['id']}'"):
        parent = found[0]
    else:
        swept = _swept_settings(sweep)
        tags = {key: value for key, value in users_tags.items() if f"tracking.tags.{key}" not in swept}
        tags |= {"sweep_id": about["id"], "folder": str(sweep.folder.resolve())}
        name = printable(f"sweep {about['name']}".strip())[:200]
        parent = client.create_run(experiment_id, milliseconds(about["started"]), tags, name)
        for key, value in swept.items():
            client.log_param(parent.info.run_id, legal_name(f"swept.{key}"), printable(value)[:LONGEST_PARAMETER])
    run_id: str = parent.info.run_id
    ours = [name for name in Manifest(sweep.folder).names if name in (SWEEP_FILE, *FILES) or name.startswith(FOLDERS)]
    compared = sweep.folder / "comparison.json"
    if compared.name not in ours:  # The sweep is under way, or has failed as a whole.
        ours = [SWEEP_FILE]
    present = [sweep.folder / name for name in sorted(ours)]
    state = hashlib.sha256(b"".join(path.read_bytes() for path in present if path.suffix == ".json")).hexdigest()
    if parent.data.tags.get("attached") != state:
        for path in present:
            client.log_artifact(run_id, str(path), None if path.parent == sweep.folder else path.parent.name)
        if compared in present:
            comparison = _comparison_of(sweep)
            _describe(client, run_id, comparison, task)
            link = f"[The last sweep's ranking](#/experiments/{experiment_id}/runs/{run_id}?{_OF_RUNS})"
            signpost(
                client, experiment_id, comparison.main_table.headline, f"{link}: {markdown_text(comparison.finding)}"
            )
            _draw_curves(client, run_id, sweep, task)
        client.set_tag(run_id, "attached", state)
        client.set_terminated(run_id, "FAILED" if any(job["problem"] for job in about["jobs"]) else "FINISHED")
    return run_id


def _comparison_of(sweep: Sweep) -> Comparison:
    """A saved comparison that has no finding is made anew."""
    saved = json.loads((sweep.folder / "comparison.json").read_bytes())
    return Comparison.model_validate(saved) if "finding" in saved else compare_runs(load_runs([sweep.folder]))


def signpost(client: Any, experiment_id: str, headline: str, last_sweep: str = "") -> None:
    """The UI opens an experiment on a page about traces, where only its description can lead on to the runs.

    The description's first line is ours, and any others are the user's.
    """
    earlier = client.get_experiment(experiment_id).tags.get(_DESCRIPTION, "")
    is_signposted = earlier.startswith(_ALL_RUNS)
    if is_signposted and not last_sweep:
        return
    order = urlencode({"orderByKey": f"metrics.`{legal_name(headline)}`", "orderByAsc": "false"})
    ours = " · ".join(filter(None, [f"{_ALL_RUNS}(#/experiments/{experiment_id}/runs?{_OF_RUNS}&{order})", last_sweep]))
    users = earlier.partition("\n")[2] if is_signposted else earlier
    description = f"{ours}\n\n{users.strip()}".strip()
    if len(description) <= _LONGEST_DESCRIPTION:
        client.set_experiment_tag(experiment_id, _DESCRIPTION, description)


def _settings_of_jobs(sweep: Sweep) -> list[dict[str, str]]:
    """Each job's values of the settings that differ between the jobs."""
    jobs = [
        dict(override.lstrip("+").partition("=")[::2] for override in job["overrides"]) for job in sweep.content["jobs"]
    ]
    return [
        {key: value for key, value in job.items() if any(other.get(key) != value for other in jobs)} for job in jobs
    ]


def _swept_settings(sweep: Sweep) -> dict[str, str]:
    values = defaultdict[str, dict[str, None]](dict)
    for job in _settings_of_jobs(sweep):
        for key, value in job.items():
            values[key][value] = None
    return {key: ",".join(given) for key, given in values.items()}


def _describe(client: Any, run_id: str, comparison: Comparison, task: str) -> None:
    table = next((table for table in (comparison.main_table, *comparison.tables) if table.task == task), None)
    if not table:
        return
    leaderboard = to_markdown(TableGrids.of(table, comparison).in_order()[0])
    description = f"{markdown_text(comparison.finding)}\n\n{leaderboard}"
    if len(description) > _LONGEST_DESCRIPTION:
        whole_lines = description[: _LONGEST_DESCRIPTION - 100].rpartition("\n")[0]
        description = f"{whole_lines}\n\nThe rest is in the artifact leaderboard.md."
    client.set_tag(run_id, _DESCRIPTION, description)
    best = min(comparison.systems_in(table), key=lambda system: system.rank or len(table.runs) + 1)
    if best.rank:
        client.log_metric(run_id, legal_name(f"best_{table.headline}"), best.value)
    first_for_people = comparison.systems_in(table)[0]
    if first_for_people.corrected_rank:
        client.log_metric(run_id, "best_corrected_mean", first_for_people.metrics["corrected_mean"].value)


def _draw_curves(client: Any, run_id: str, sweep: Sweep, task: str) -> None:
    """MLflow joins only the points of one run. Jobs that share a step are on different curves."""
    by_step = defaultdict(list)
    for folder, settings in zip(sweep.job_folders(), _settings_of_jobs(sweep), strict=True):
        with suppress(ConfigError):  # A job may have left no results.
            summary = load_summary(folder)
            if step_of(summary) is not None and summary.provenance.task == task:
                by_step[step_of(summary)].append((settings, summary))
    apart = {
        key
        for jobs in by_step.values()
        for settings, _ in jobs
        for key, value in settings.items()
        if any(other.get(key) != value for other, _ in jobs)
    }
    for step, jobs in by_step.items():
        for settings, summary in jobs:
            curve = " ".join(value.replace("/", " ").strip("'") for key, value in settings.items() if key in apart)
            name = legal_name(f"headline/{summary.headline} by step {curve}".strip())
            if summary.complete and summary.estimate:  # MLflow ignores a point that it has, with the same time.
                client.log_metric(run_id, name, summary.estimate.value, milliseconds(summary.provenance.ended), step)

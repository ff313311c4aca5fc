"""Reading a folder from the first release, whose summary did not declare what its records hold."""

import math
from statistics import fmean
from typing import Any

from vivid_exp.data.predictions import input_column


def migrate(summary: dict[str, Any], lines: list[dict[str, Any]]) -> None:
    """Adds, in place, what later releases save. This is the only place where such things are guessed."""
    if "inputs" in summary:
        return
    names, headline, points = list(lines[0]), summary["headline"], list(map(int, summary["distribution"]))
    inputs = names[names.index("score") + 1 : names.index("prediction")]
    # A group that was an input too overwrote that input's text with its labels.
    overwritten = [role for role in inputs if isinstance(lines[0][role], list)]
    summary |= {
        "inputs": inputs,
        "group_names": [*overwritten, *names[names.index("aspects") + 1 : names.index("reasoning")]],
        "scale": {"low": min(points), "high": max(points)} if points else None,
        "display_factor": summary["bounds"]["high"] / max(points) if headline == "mean" else 1,
    }
    if headline == "kendall":
        summary |= {"statistic": "kendall", "cluster_field": "article", "human_field": "human"}
    elif summary["provenance"]["settings"]["task"]["source"] == "lm_eval":
        scores, value = [line["score"] for line in lines if line["score"] is not None], summary["metrics"].get(headline)
        is_mean = scores and value and math.isclose(value["value"], fmean(scores), abs_tol=1e-9)
        summary["statistic"] = "mean" if is_mean else None
    for line in lines:
        line |= {input_column(role): "; ".join(line[role]) for role in overwritten}
        if line.get("chosen") is not None:
            line["scorer_note"] = f"chose {', '.join(line['chosen']) or 'none'}; the right key was {line['right_key']}"

"""SummEval's summaries and people's ratings, as released for Eval4NLP 2023 or in full."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from vivid_exp.config.settings import DownloadSettings
from vivid_exp.core.errors import ConfigError
from vivid_exp.core.files import cache_folder
from vivid_exp.core.text import digest, fold
from vivid_exp.core.transcripts import Item
from vivid_exp.data import hub
from vivid_exp.data.columns import Columns
from vivid_exp.data.containers import read_file
from vivid_exp.data.download import download
from vivid_exp.data.tables import Row, Table, decode
from vivid_exp.tasks.table import TableTask

ASPECTS = ("coherence", "consistency", "fluency", "relevance")
_DEV_RATINGS = "dev_summarization.zip"
_DEV_RATINGS_SHA256 = "72ae936274f933c6629fc9f3316c9eb882bb264e08918f7cf748146d51a6088e"


class SummevalData(TableTask):
    columns = {
        "id": "row_id",  # In the released files, `id` is the article's.
        "source": ("SRC", "source"),
        "summary": ("HYP", "summary"),
        "human": ("Score", "human"),
        "article": ("doc_id", "article", "id"),
        "system": ("model_id", "system_id", "system"),
        **{aspect: aspect for aspect in ASPECTS},
    }
    inputs = ("source", "summary")
    shared_by_copies = ("source",)
    data_settings = (*TableTask.data_settings, "ratings")
    sample_file = "summeval_sample.jsonl"

    def read_data(self) -> Table:
        task = self.settings.task
        if (task.data or "").startswith(hub.PREFIX):
            return super().read_data()
        if (split := task.split or "dev") not in ("dev", "train"):
            raise ConfigError(f"task.split cannot be {split}. Choose from: dev, train.")
        if split != "dev" and task.data and not task.data.lower().endswith(".zip"):
            raise ConfigError("task.split chooses a file inside the released zip. With this task.data, drop it.")
        self.layout = replace(self.layout, member=f"{split}_summarization.tsv", unquoted_header="SRC\tHYP")
        return super().read_data()

    def read_items(self, columns: Columns, rows: Sequence[Row]) -> list[Item]:
        self._by_line: dict[int, str] = {}
        if self.settings.task.ratings or not ("human" in columns or all(aspect in columns for aspect in ASPECTS)):
            path, content = read_file(self._ratings_path(columns.table), "seg.scores")
            lines = decode(path, content, self.layout).rstrip().splitlines()
            if len(lines) != len(rows):
                raise ConfigError(f"{path} has {len(lines)} ratings, but {columns.table.path} has {len(rows)} rows.")
            self._by_line = {row.line: line for row, line in zip(rows, lines, strict=True)}
        items = super().read_items(columns, rows)
        pairs = [f"{item.fields['article']}/{item.fields['system']}" for item in items]
        if "id" in columns or "system" not in columns or len(set(pairs)) < len(pairs):
            return items
        return [replace(item, id=pair) for item, pair in zip(items, pairs, strict=True)]

    def _ratings_path(self, table: Table) -> Path:
        task = self.settings.task
        if task.ratings:
            return Path(task.ratings).expanduser()
        if not task.data:
            url = f"{task.download.url.rpartition('/')[0]}/{_DEV_RATINGS}"
            source = DownloadSettings(url, sha256=task.download.sha256 and _DEV_RATINGS_SHA256)
            return download(source, cache_folder(self.settings.cache_dir), "task.ratings")
        # Ratings go by position, so they are found unasked only for the zip, whose order is the released one.
        beside = Path(task.data).expanduser().with_name(_DEV_RATINGS)
        if task.data.lower().endswith(".zip") and beside.is_file():
            return beside
        raise ConfigError(
            f"{table.path} has no ratings by people. Name their column with task.columns.human=NAME, or pass "
            f"task.ratings=PATH: {_DEV_RATINGS}, or a file with one rating a line."
        )

    def read_inputs(self, columns: Columns, row: Row) -> dict[str, str]:
        def rating(cell: str) -> float:
            try:
                if math.isfinite(number := float(cell.replace(",", "."))):
                    return number
            except ValueError:
                pass
            raise columns.table.error(row, f"the rating {cell!r} is not a number.")

        aspects = {f"human_{name}": rating(columns.cell(row, name)) for name in ASPECTS if name in columns}
        if self._by_line or "human" in columns:
            human = rating(self._by_line.get(row.line, columns.cell(row, "human")))
        else:
            human = math.fsum(aspects.values()) / len(aspects)
        inputs = super().read_inputs(columns, row)
        article = columns.text(row, "article") if "article" in columns else digest(fold(inputs["source"]))[:12]
        return {
            **inputs,
            "article": article,
            "system": columns.text(row, "system") if "system" in columns else "",
            **{name: repr(value) for name, value in {"human": human, **aspects}.items()},
        }

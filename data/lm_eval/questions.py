"""Loads the file beside this one. A `data_files` path in the YAML would depend on the working directory."""

import json
from pathlib import Path

import datasets


def load(**_):
    lines = Path(__file__).with_suffix(".jsonl").read_text(encoding="utf-8").splitlines()
    return datasets.DatasetDict(test=datasets.Dataset.from_list([json.loads(line) for line in lines]))

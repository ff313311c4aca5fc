"""MT-Bench: 80 questions of two turns, scored from 1 to 10 with its authors' prompts. See docs/mt_bench.md."""

import json
from posixpath import basename
from typing import Any

from vivid_exp.data.templates import from_format
from vivid_exp.tasks.classes import JudgedTask

_SOURCES = {
    "en": "lm-sys/FastChat/0e6d3e4beaab66f4d3f93db72541a4abab8af28d",
    "vi": "lightblue-tech/multilingual-mt-bench/9e4e80ae592941c8e284f804a90bbeb4f1c9b2ab",
}
_FILES = {
    "en": {
        "mt_bench/question.jsonl": "119565adbab82227089cefdb44c8d7e2cf04dc0a0ec233634c82e7d4e2a944f7",
        "mt_bench/reference_answer/gpt-4.jsonl": "f957a5bc977badb66885ec970e6cd08527845780313f0995764260e5777b9b3f",
        "judge_prompts.jsonl": "fd283293406d024f44c174b094ef48031d0687a4682fd3a56b29b138f80281b6",
    },
    "vi": {
        "vi_mt_bench/question.jsonl": "709f44d19a3fbb110bb15c715eae6a2f94df097b24d18de7f7a66d222c538638",
        "vi_mt_bench/reference_answer/gpt-4o.jsonl": "f15c7a16ec8cd17e027cd6ba5da5a96a5f526e3688a2f9eee9dcdd188832709a",
        "judge_prompts.jsonl": "0210ea30cb24e0caa9924b5d2f0c26c773653a610523d25fc5cfe4e82bab5122",
    },
}
_OF_TURN_1 = {"question": "first", "answer": "prediction", "ref_answer_1": "reference"}
_OF_TURN_2 = {"question_1": "first", "answer_1": "earlier_answers[0]", "ref_answer_1": "earlier_references[0]"}
_OF_TURN_2 |= {"question_2": "second", "answer_2": "prediction", "ref_answer_2": "reference"}


class MtBench(JudgedTask):
    name = "mt_bench"
    subsets = ("en", "vi")
    columns = {"id": "question_id", "first": "turns.0", "second": "turns.1", "reference": "references"}
    groups = ("category",)
    turns = ("{{ first }}", "{{ second }}")
    temperature = "{{ {'writing': 0.7, 'roleplay': 0.7, 'stem': 0.1, 'humanities': 0.1}.get(category, 0) }}"
    max_tokens = 1024
    scale = (1, 10)
    judge_max_tokens = 2048
    guide = "Rate how helpful, relevant, accurate, deep and creative the last answer is. Check it by any reference."

    @property
    def downloads(self) -> dict[str, dict[str, str]]:
        folder = f"https://raw.githubusercontent.com/{_SOURCES[str(self.subset)]}/fastchat/llm_judge/data/"
        return {basename(path): {"url": folder + path, "sha256": pin} for path, pin in _FILES[str(self.subset)].items()}

    @property
    def rubric(self) -> dict[str, str]:
        return {"cot": self._authors_wording("prompt_template")}

    @property
    def judge_system(self) -> str:
        return self._authors_wording("system_prompt")

    def _authors_wording(self, part: str) -> str:
        """The authors have a wording for each turn, with a reference and without."""
        texts = {prompt["name"]: prompt[part] for prompt in self._read("judge_prompts.jsonl")}
        first, second = (
            f"{{% if reference %}}{from_format(texts[f'single-math-v1{turn}'], **places)}"
            f"{{% else %}}{from_format(texts[f'single-v1{turn}'], **places)}{{% endif %}}"
            for turn, places in (("", _OF_TURN_1), ("-multi-turn", _OF_TURN_2))
        )
        return f"{{% if turn == 1 %}}{first}{{% else %}}{second}{{% endif %}}"

    def read_rows(self) -> list[dict[str, Any]]:
        questions, answers, _ = map(self._read, self.downloads)
        references = {answer["question_id"]: answer["choices"][0]["turns"] for answer in answers}
        for row in questions:
            has_references = row["category"] in ("math", "reasoning", "coding")
            row["references"] = references[row["question_id"]] if has_references else ["", ""]
        return questions

    def _read(self, name: str) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.downloaded(name).read_bytes().splitlines() if line.strip()]

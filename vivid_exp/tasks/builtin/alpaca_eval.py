"""AlpacaEval 2: a win rate against GPT-4 Turbo's answers, by its authors' one-token judge. See docs/alpaca_eval.md."""

from vivid_exp.data.templates import from_format
from vivid_exp.tasks.classes import JudgedTask

_SOURCE = "https://raw.githubusercontent.com/tatsu-lab/alpaca_eval/cd543a149df89434d8a54582c0151c0b945c3d20"


class AlpacaEval(JudgedTask):
    name = "alpaca_eval"
    downloads = {
        "model_outputs.json": {
            "url": f"{_SOURCE}/results/gpt4_1106_preview/model_outputs.json",
            "sha256": "83db546b872ddebee8965fd05fa48461ee3c32bc695c62fb57f2d214ff741ec4",
        },
        "alpaca_eval_clf.txt": {
            "url": f"{_SOURCE}/src/alpaca_eval/evaluators_configs/alpaca_eval_clf_gpt4_turbo/alpaca_eval_clf.txt",
            "sha256": "784227e6dc2832fc08c43d2c8ea3a308e7523780187a1aaad2f85e30bac85f62",
        },
    }
    data = baseline = "model_outputs.json"
    columns = {"instruction": "instruction"}
    groups = ("dataset",)
    prompt = "{{ instruction }}"
    max_tokens = 2048
    pair_labels = ("m", "M")
    judge_max_tokens = 1
    guide = "Choose the answer that a person who gave the instruction would rather get."

    @property
    def rubric(self) -> dict[str, str]:
        places = {"instruction": "instruction", "output_1": "answer_a", "output_2": "answer_b"}
        return {"zero_shot": from_format(self._authors_message("user"), **places)}

    @property
    def judge_system(self) -> str:
        return from_format(self._authors_message("system"))

    def _authors_message(self, role: str) -> str:
        """The authors' prompt is a chat in ChatML."""
        chat = self.downloaded("alpaca_eval_clf.txt").read_text(encoding="utf-8")
        return chat.split(f"<|im_start|>{role}")[1].partition("<|im_end|>")[0].strip()

"""The job in lm-eval, which has no judge: one pass for answers and one for verdicts. `WAY URL` are its arguments."""

import csv
import json
import subprocess
import sys
from pathlib import Path

WAY, URL = sys.argv[1:]


def ask(model, prompts):
    Path(f"{model}.jsonl").write_text("".join(json.dumps({"prompt": prompt}) + "\n" for prompt in prompts))
    task = {
        "task": model,
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": f"{model}.jsonl"}},
        "test_split": "test",
        "output_type": "generate_until",
        "doc_to_text": "prompt",
        "doc_to_target": "prompt",
        "generation_kwargs": {"until": [], "max_gen_toks": 150},
        "metric_list": [{"metric": "exact_match", "aggregation": "mean", "higher_is_better": True}],
    }
    options = f"model={model},base_url={URL}/chat/completions,num_concurrent=64,tokenizer_backend=None"
    samples = (by_python if WAY == "python" else by_command)(task, options)
    return [sample["filtered_resps"][0] for sample in sorted(samples, key=lambda sample: sample["doc_id"])]


def by_python(task, options):
    from lm_eval import simple_evaluate
    from lm_eval.tasks import TaskManager

    manager = TaskManager(include_defaults=False)
    results = simple_evaluate("local-chat-completions", options, [task], task_manager=manager, apply_chat_template=True)
    return results["samples"][task["task"]]


def by_command(task, options):
    name = task["task"]
    Path("tasks").mkdir(exist_ok=True)
    Path(f"tasks/{name}.yaml").write_text(json.dumps(task))
    model = ["--model", "local-chat-completions", "--model_args", options, "--apply_chat_template"]
    files = ["--include_path", "tasks", "--tasks", name, "--log_samples", "--output_path", name]
    subprocess.run([sys.executable, "-m", "lm_eval", *model, *files], check=True)
    return map(json.loads, next(Path(name).rglob("samples_*.jsonl")).read_text().splitlines())


with Path("data.csv").open(encoding="utf-8") as file:
    rows = list(csv.DictReader(file))
answers = ask("model", [row["Idiom_Proverb"] for row in rows])
ask("judge", [f"{row['Idiom_Proverb']}\n{row['Meaning']}\n{text}" for row, text in zip(rows, answers, strict=True)])

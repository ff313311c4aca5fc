"""The real lm-eval, driven by our backends."""

import json
import re
from pathlib import Path

import pytest
from endpoint import completion, error
from helpers import SAMPLES, SMALL_MODEL, column, items, record, write_csv
from sklearn.metrics import f1_score

from vivid_exp import ConfigError

pytestmark = pytest.mark.slow
LOCAL = ("model=smollm2_135m", "hardware=cpu")
GREEDY = {"output_type": "generate_until", "doc_to_target": "answer", "generation_kwargs": {"until": ["\n"]}}
EXACT = [{"metric": "exact_match", "aggregation": "mean", "higher_is_better": True}]


def define(name, rows, **config):
    Path("tasks").mkdir(exist_ok=True)
    Path(f"tasks/{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    data = {"dataset_path": "json", "dataset_kwargs": {"data_files": {"test": f"tasks/{name}.jsonl"}, "cache_dir": "c"}}
    config = {"task": name, **data, "test_split": "test", "doc_to_text": "q", "metric_list": EXACT, **config}
    Path(f"tasks/{name}.yaml").write_text(json.dumps(config))
    return "lm_eval", f"task.name={name}", "task.include_path=tasks"


def sums(count):
    return [{"q": f"{n}+{n}?", "answer": str(2 * n)} for n in range(count)]


def raw_samples(result, name):
    return [json.loads(line) for line in (result.folder / f"lm_eval/samples_{name}.jsonl").read_bytes().splitlines()]


@pytest.fixture(scope="module")
def their_model():
    from lm_eval.models.huggingface import HFLM

    return HFLM(SMALL_MODEL, dtype="float32", device="cpu", batch_size=8)


def their_run(model, name, folder, **options):
    from lm_eval import simple_evaluate
    from lm_eval.tasks import TaskManager

    manager = TaskManager(include_path=folder, include_defaults=False)
    return simple_evaluate(model, tasks=[name], task_manager=manager, **options)


@pytest.mark.parametrize("chat", [False, True])
def test_likelihoods_agree_with_lm_evals_own_model(lab, their_model, chat):
    options = {"num_fewshot": 2, "apply_chat_template": chat, "fewshot_as_multiturn": chat}
    theirs = their_run(their_model, "sample_choice", SAMPLES / "lm_eval", **options)
    ours = lab.task(
        "lm_eval", "task.data=sample", *LOCAL, "prompt=few_shot", "prompt.shots=2", f"task.chat_template={chat}"
    )
    for item, sample in zip(items(ours), theirs["samples"]["sample_choice"], strict=True):
        assert item["likelihoods"] == pytest.approx([value for value, _ in sample["filtered_resps"]], abs=1e-3)
        assert item["metrics"] == {"acc,none": sample["acc"], "acc_norm,none": sample["acc_norm"]}
    assert ours.summary["metrics"]["accuracy"]["value"] == theirs["results"]["sample_choice"]["acc,none"]


def test_greedy_answers_agree_with_lm_evals_own_model(lab, their_model):
    theirs = their_run(their_model, "sample_generate", SAMPLES / "lm_eval")["samples"]["sample_generate"]
    ours = lab.task("lm_eval", "task.data=sample", "task.name=sample_generate", *LOCAL)
    assert column(ours, "prompt") == [sample["arguments"][0][0] for sample in theirs]
    assert column(ours, "prediction") == [sample["resps"][0][0] for sample in theirs]
    assert column(ours, "score") == [sample["exact_match"] for sample in theirs]
    assert set(column(ours, "score")) == {0, 1}


def test_perplexity_over_several_windows_agrees_too(lab, their_model, monkeypatch):
    rows = [{"q": "The cat sat on the mat, and the dog lay by the door. " * 3}, {"q": "Short."}]
    metric = [{"metric": "word_perplexity", "aggregation": "weighted_perplexity", "higher_is_better": False}]
    task = define(
        "text", rows, output_type="loglikelihood_rolling", doc_to_text="", doc_to_target="q", metric_list=metric
    )
    monkeypatch.setattr(their_model, "_max_length", 16)
    expected = their_run(their_model, "text", "tasks")["results"]["text"]["word_perplexity,none"]
    summary = lab.task(*task, *LOCAL, "hardware.max_model_len=16").summary
    assert summary["metrics"][summary["headline"]]["value"] == pytest.approx(expected, rel=1e-3)
    assert (summary["status"], summary["counts"]["scored"]) == ("complete", 2)


@pytest.mark.parametrize("output_type", ["loglikelihood_rolling", "loglikelihood"])
def test_texts_with_no_context_agree_where_the_tokenizer_adds_bos(lab, variant, output_type):
    from lm_eval.models.huggingface import HFLM
    from transformers import AutoTokenizer

    folder, rolling = variant(), output_type == "loglikelihood_rolling"
    AutoTokenizer.from_pretrained(folder, add_bos_token=True).save_pretrained(folder)
    texts = ["The cat sat on the mat.", "<|im_start|>Short.", *["The dog lay by the door. " * 6] * rolling]
    metric = [{"metric": "word_perplexity" if rolling else "acc"}]
    config = {"output_type": output_type, "doc_to_text": "", "doc_to_target": "q", "metric_list": metric}
    task = define("text", [{"q": text} for text in texts], target_delimiter="", **config)
    theirs = their_run(HFLM(str(folder), dtype="float32", device="cpu", max_length=16), "text", "tasks")
    ours = lab.task(*task, *LOCAL, f"model.name={folder}", "hardware.max_model_len=16")
    for item, sample in zip(items(ours), theirs["samples"]["text"], strict=True):
        (expected,) = sample["filtered_resps"]
        assert item["likelihoods"] == pytest.approx([expected if rolling else expected[0]], abs=1e-3)


def test_a_hosted_model_with_reasoning_stops_and_a_lost_request(lab):
    replies = ["<think>a\nb</think>0\nmore", completion("2\nand", "length"), error(400, "no"), completion(None)]
    lab.model.script = lambda call: replies[int(call.prompt[-2])]
    task = define("sums", sums(4), description="Add.\n", **GREEDY)
    result = lab.task(*task)
    assert column(result, "status") == ["ok", "ok", "model_failed", "empty"]
    assert column(result, "score") == [1, 1, None, 0]
    assert [(sample["doc_id"], sample["target"]) for sample in raw_samples(result, "sums")] == [
        (0, "0"),
        (1, "2"),
        (3, "6"),
    ]
    assert [{"role": "user", "content": "Add.\n\n0+0?"}] in [call.body["messages"] for call in lab.model.take()]
    lab.model.script = lambda call: "4"
    assert (lab.task(*task).summary["metrics"]["accuracy"]["value"], lab.requests()) == (0.75, (1, 0))


def test_no_item_or_copy_of_it_is_among_its_examples_and_limit_changes_no_prompt(lab):
    task = (
        *define("sums", [*sums(3), {"q": "0+0? ", "answer": "zero"}], **GREEDY),
        "prompt=few_shot",
        "prompt.shots=2",
    )
    lab.task(*task, "limit=2")
    for item in items(lab.task(*task)):
        assert (item["prompt"].count("?"), item["prompt"].count(item["input"].strip())) == (3, 1)
    assert lab.requests() == (4, 0)


def test_a_group_has_lm_evals_aggregate_and_its_subtasks(lab):
    define("few", sums(2), **GREEDY)
    define("many", sums(5), **GREEDY)
    group = {
        "group": "both",
        "task": ["few", "many"],
        "aggregate_metric_list": [{"metric": "exact_match", "weight_by_size": False}],
    }
    Path("tasks/both.yaml").write_text(json.dumps(group))
    lab.model.script = lambda call: "2"
    summary = lab.task("lm_eval", "task.name=both", "task.include_path=tasks").summary
    assert summary["metrics"]["accuracy"]["value"] == pytest.approx((1 / 2 + 1 / 5) / 2)
    assert [own["metrics"]["accuracy"]["value"] for own in summary["groups"]["subtask"].values()] == [0.5, 0.2]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"unsafe_code": True}, "task.run_unsafe_code=true"),
        ({"doc_to_image": "q"}, "has images or sound"),
        ({"doc_to_text": "{{ absent }}"}, "lm-eval cannot load sums"),
    ],
)
def test_what_cannot_run_is_refused_unsent(lab, config, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        lab.task(*define("sums", sums(2), **GREEDY, **config))
    assert lab.requests() == (0, 0)


def test_likelihoods_from_a_chat_service_are_refused_with_what_would_work(lab, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "k")
    monkeypatch.setenv("OPENAI_BASE_URL", lab.model.url)
    for model in (["model=gpt_6_luna"], []):
        with pytest.raises(ConfigError, match=r"gives no likelihoods[\s\S]*task\.mode=chat"):
            lab.task("vivid_topic", "task.data=sample", "task.mode=likelihood", *model)
    assert lab.requests() == (0, 0)


def test_a_bundled_task_is_found_by_name(lab):
    with pytest.raises(ConfigError, match=r"Did you mean arc_easy\?"):
        lab.task("lm_eval", "task.name=arc_easyy")


def test_vivid_topic_on_the_real_excerpt(lab, real_data):
    replies = ["7", "Đáp án: Phê phán", "<think>1</think>6", "3 hoặc 4"]
    lab.model.script = lambda call: replies[len(call.phrase) % 4]
    result = lab.task("vivid_topic", f"task.data={real_data}/vivid/VIVID_excerpt.csv")
    right = column(result, "reference")
    chosen = [["other", "criticism", "life_lessons", "-"][len(phrase) % 4] for phrase in column(result, "phrase")]
    metrics, tables = result.summary["metrics"], result.summary["tables"]
    assert column(result, "score") == [one == other for one, other in zip(right, chosen, strict=True)]
    assert metrics["macro_f1"]["value"] == pytest.approx(
        f1_score(right, chosen, average="macro", labels=list(set(right)))
    )
    assert metrics["majority_baseline"]["value"] == 15 / 48
    assert [sum(row.values()) for row in tables["confusion"].values()] == [1, 1, 8, 8, 4, 11, 15]
    assert result.summary["statuses"]["no_option"] == chosen.count("-")
    raw = json.loads((result.folder / "lm_eval/results.json").read_bytes())
    assert raw["results"]["vivid_topic"]["exact_match,labels"] == pytest.approx(metrics["accuracy"]["value"])
    assert all(
        item["prompt"].count("Câu: ") == 4 and item["prompt"].count(item["phrase"]) == 1 for item in items(result)
    )


def test_vivid_pattern_is_an_exact_match_of_sets_and_says_what_it_leaves_out(lab):
    write_csv("t.csv", [("a", "1; 3"), ("b", "3"), ("c", ""), ("d", "1; 3; 5")], ("phrase", "trait"))
    lab.model.script = lambda call: "từ ít gặp, 1"
    result = lab.task("vivid_pattern", "task.data=t.csv", "prompt=zero_shot", "repeats=2")
    assert (column(result, "score"), lab.requests()) == ([1, 1, 0, 0, 0, 0], (6, 0))
    assert "1 of 4 rows have no trait, and are left out." in result.summary["warnings"]
    assert len(raw_samples(result, "vivid_pattern")) == 6
    with pytest.raises(ConfigError, match="no column Semantic_Theme"):
        lab.task("vivid_topic", "task.data=t.csv")


def test_vivid_topic_by_likelihood_takes_the_likeliest_number(lab):
    result = lab.task("vivid_topic", "task.data=sample", "task.mode=likelihood", "limit=2", *LOCAL)
    for item in items(result):
        assert int(item["chosen_key"]) == 1 + item["likelihoods"].index(max(item["likelihoods"]))
        assert (len(set(item["likelihoods"])), item["score"]) == (7, item["chosen_key"] == item["right_key"])


def test_a_perplexity_whose_interval_has_no_end_gets_none():
    from vivid_exp.tasks.lm_eval.scorer import _with_interval

    scored = [record(str(n)) for n in range(2)]
    assert _with_interval("perplexity,none", 10.0, {"perplexity_stderr,none": 1e4}, scored).high is None

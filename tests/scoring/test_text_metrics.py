"""Metrics that need no judge."""

import unicodedata

import pytest
import sacrebleu
from helpers import column, read_jsonl, task_file, values, write_jsonl
from rouge_score.rouge_scorer import RougeScorer

import vivid_exp
from vivid_exp.scoring.text.metrics import TextMetrics


def measured(lab, rows, *overrides, name="t", **keys):
    data = write_jsonl(
        f"{name}.jsonl",
        [{"q": f"q{n}", "prediction": answer, "reference": own} for n, (answer, own) in enumerate(rows)],
    )
    task = task_file(data=data, columns={"q": "q", "reference": "reference"}, prompt="{{ q }}", **keys)
    return vivid_exp.run(f"task={task}", f"task.predictions={data}", "tracking.uri=null", *overrides)


@pytest.mark.parametrize(
    ("language", "rows"),
    [
        (
            "vi",
            [
                ("Hôm qua trời mưa rất to ở Huế.", ["Hôm qua trời mưa rất to.", "Ở Huế hôm qua mưa to."]),
                ("Tôi đi học", ["Tôi đến trường"]),
                ("", ["Chào"]),
            ],
        ),
        ("zh", [("昨天下了很大的雨。", ["昨天下了一场很大的雨。"]), ("我去学校", ["我去上学", "我到学校去"])]),
        (
            "ko",
            [
                ("어제는 비가 많이 왔습니다.", ["어제 비가 많이 왔습니다."]),
                ("나는 학교에 간다", ["저는 학교에 갑니다"]),
            ],
        ),
    ],
)
def test_bleu_and_chrf_are_sacrebleus(lab, language, rows):
    result = measured(lab, rows, metrics=["bleu", "chrf"])
    answers, references = (
        [answer for answer, _ in rows],
        [[dict(enumerate(own)).get(n) for _, own in rows] for n in range(2)],
    )
    expected = {"bleu": sacrebleu.BLEU(trg_lang=language), "chrf": sacrebleu.CHRF()}
    assert values(result) == pytest.approx(
        {name: own.corpus_score(answers, references).score for name, own in expected.items()}
    )
    assert (result.summary["headline"], result.complete, values(result)["bleu"] > 10) == ("bleu", True, True)


@pytest.mark.parametrize(
    ("language", "name", "answer", "reference", "score"),
    [
        ("vi", "rouge_l", "má", "mà", 0),
        ("vi", "rouge_l", unicodedata.normalize("NFD", "Tiếng Việt hay"), "tiếng Việt", 0.8),
        ("zh", "rouge_l", "我爱北京", "我爱上海", 0.5),
        ("zh", "exact_match", "北京。", "北 京", 1),
        ("ko", "f1", "학교에", "학교는", 0.5),
        ("hi", "exact_match", "कि", "का", 0),
        (None, "exact_match", "-5", "5", 0),
        (None, "exact_match", "3.14", "3 14", 0),
        (None, "exact_match", "C++", "C", 0),
        (None, "exact_match", "**Paris**.", "paris", 1),
        (None, "f1", "", "paris", 0),
        *(
            (None, "exact_match", answer, reference, 0)
            for reference, answer in [
                *(("-5kg", "5kg"), ("3.5mm", "3-5mm"), ("-$20", "$20"), ("–7", "7"), ("a*b", "a/b"), ("10²", "102")),
                *(("气温为-5℃", "气温为5℃"), ("(0, 1]", "[0, 1)"), ("n!", "n"), ("!x", "x")),
                *(("x-1", "x 1"), ("5!", "5"), ("a<b", "a>b"), ("(a+b)c", "a+bc"), ("1½", "11/2"), ("50%", "50")),
            ]
        ),
        *((None, "exact_match", *pair, 1) for pair in [("-7", "−7"), ("5 KG.", "5kg"), ("well known", "Well-known!")]),
        ("tr", "exact_match", "istanbul", "İstanbul", 1),
        ("tr", "exact_match", "ırmak", "IRMAK", 1),
    ],
)
def test_words_keep_all_but_case_spacing_and_punctuation(language, name, answer, reference, score):
    assert TextMetrics(language).score(name, answer, ["zzz", reference]) == pytest.approx(score)


def test_in_english_rouge_is_rouge_scores_own():
    answer, reference = "The cat's 9 lives, on a mat!", "A cat sat on the mat for 2 lives."
    assert (
        TextMetrics("en").score("rouge_l", answer, [reference])
        == RougeScorer(["rougeL"]).score(reference, answer)["rougeL"].fmeasure
    )


@pytest.mark.parametrize("keys", [{}, {"language": "jp"}, {"language": "cn"}, {"language": "en"}])
def test_each_items_script_chooses_its_tokenizer_whatever_the_language_says(lab, keys):
    rows = [
        ("今日はとても良い天気です", "今日はとても良い天気ですね", "char"),
        ("昨天下了很大的雨。", "昨天下了一场很大的雨。", "zh"),
        ("ང་བོད་སྐད་སྦྱོང་གི་ཡོད", "ང་བོད་སྐད་སྦྱོང་གི་ཡིན", "char"),
        ("It rained a lot in Hue yesterday.", "It rained a lot in Hue today.", "13a"),
    ]
    result = measured(lab, [row[:2] for row in rows], metrics=["bleu"], **keys)
    expected = [sacrebleu.sentence_bleu(answer, [wanted], tokenize=name).score for answer, wanted, name in rows]
    assert column(result, "score") == pytest.approx(expected)
    assert min(expected) > 30


def test_corpus_scores_have_intervals_and_paired_tests(lab, real_data):
    texts = [row["turn_1"] for row in read_jsonl(real_data / "mt_bench/questions_vi.jsonl")]
    good, poor = (
        measured(
            lab,
            [(" ".join(w for n, w in enumerate(text.split()) if n % step), text) for text in texts],
            name=f"s{step}",
            metrics=["chrf"],
        )
        for step in (9, 4)
    )
    (pair,), interval = vivid_exp.compare(good, poor)["pairs"], good.summary["metrics"]["chrf"]
    assert (pair["difference"], pair["p"] < 0.001) == (pytest.approx(values(good)["chrf"] - values(poor)["chrf"]), True)
    assert 0 < interval["value"] - interval["low"] < 3


def test_any_judged_task_takes_them_beside_its_judge_or_in_its_place(lab):
    lab.model.script = lambda call: "nghĩa chuẩn 1"
    beside, alone = lab.run("task.metrics=[exact_match,f1]"), lab.run("task.metrics=exact_match", "judge=none")
    assert (beside.summary["headline"], values(beside)["mean"], values(beside)["f1"]) == (
        "mean",
        4,
        pytest.approx(7 / 9),
    )
    assert (alone.summary["headline"], column(alone, "score")) == ("exact_match", [0, 1, 0])

"""The job in Inspect AI: generate, then grade with a model."""

from inspect_ai import Task, task
from inspect_ai.dataset import FieldSpec, csv_dataset
from inspect_ai.scorer import model_graded_qa
from inspect_ai.solver import generate


@task
def explain():
    data = csv_dataset("data.csv", FieldSpec(input="Idiom_Proverb", target="Meaning"))
    judge = model_graded_qa(model="openai-api/bench/judge", grade_pattern=r"Điểm tổng: (\d)")
    return Task(data, solver=generate(), scorer=judge)

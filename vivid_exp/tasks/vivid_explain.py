"""VIVID: explain a Vietnamese idiom or proverb; a judge scores the explanation from 0 to 5."""

from types import MappingProxyType

from vivid_exp.data.columns import Columns
from vivid_exp.data.tables import Row
from vivid_exp.judging.rubric import Rubric
from vivid_exp.tasks import vivid
from vivid_exp.tasks.judged import JudgedTask
from vivid_exp.templates import Template
from vivid_exp.types import Scale

ASPECTS = {
    "semantic_accuracy": (
        *("Đúng nghĩa", "độ chính xác về ngữ nghĩa", "chính xác về ngữ nghĩa", "độ chính xác ngữ nghĩa"),
        *("tính chính xác ngữ nghĩa", "chính xác ngữ nghĩa", "độ chính xác", "ngữ nghĩa"),
        *("semantic accuracy", "accuracy", "dung nghia", "의미 정확성", "의미 정확도", "语义准确性", "语义准确度"),
    ),
    "nuance": ("Sắc thái", "sắc thái văn hóa", "độ tinh tế", "nuance", "cultural nuance", "뉘앙스", "细微差别"),
    "fluency": ("Trôi chảy", "độ trôi chảy", "lưu loát", "độ lưu loát", "fluency", "유창성", "流畅性", "流畅度"),
    "completeness": ("Đầy đủ", "độ đầy đủ", "tính đầy đủ", "completeness", "완전성", "完整性"),
}


class VividExplain(JudgedTask):
    scale = Scale(0, 5)
    input_role = "phrase"
    usual_columns = vivid.COLUMNS
    group_labels = MappingProxyType({"theme": vivid.THEMES, "trait": vivid.TRAITS})
    sample_file = "vivid_sample.csv"
    final_answer_marker = "Kết luận"

    def read_groups(self, columns: Columns, row: Row) -> dict[str, tuple[str, ...]]:
        return vivid.read_labels(columns, row)

    def make_rubric(self, template: Template, strategy: str) -> Rubric:
        label = "Điểm tổng" if strategy == "aspect" else "Điểm"
        return Rubric(
            template=template,
            scale=self.scale,
            score_label=label,
            reminder=f"Hãy viết thật ngắn. Dòng cuối phải là “{label}: N”, với N là một số nguyên từ 0 đến 5.",
            aspects=ASPECTS,
            decisive_aspect="semantic_accuracy" if strategy == "aspect" else None,
            asks_for_aspects=strategy == "aspect",
            asks_for_reasons=strategy == "cot",
        )

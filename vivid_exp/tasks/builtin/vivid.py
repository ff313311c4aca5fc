"""The layout and labels of VIVID's data (Do et al., LREC 2026)."""

from vivid_exp.data.columns import Columns
from vivid_exp.data.tables import Row
from vivid_exp.tasks.table import TableTask

# In the order of the data's label ids, from 1: the text that a prompt shows, then others that a reply may use.
THEME_WORDS = {
    "love": ("Tình yêu", "tình cảm"),
    "virtues": ("Đức tính tốt", "đức tính", "đức hạnh", "phẩm chất"),
    "criticism": ("Phê phán", "chê trách", "chỉ trích"),
    "work_nature": ("Lao động và thiên nhiên", "lao động", "thiên nhiên", "work and nature"),
    "society": ("Xã hội",),
    "life_lessons": ("Bài học cuộc sống", "bài học"),
    "other": ("Khác",),
}
TRAIT_WORDS = {
    "literal": ("Nghĩa đen, nhưng dễ bị hiểu thành ẩn dụ", "nghĩa đen"),
    "archaic": ("Có từ cổ hoặc từ Hán Việt", "từ cổ", "Hán Việt"),
    "uncommon_vocabulary": ("Có từ ít gặp", "từ ít gặp", "từ hiếm"),
    "folk_knowledge": ("Cần tri thức dân gian", "tri thức dân gian", "kiến thức dân gian"),
    "pragmatic": ("Có ý mỉa mai, châm biếm hoặc chê bai", "mỉa mai", "châm biếm"),
}
THEMES, TRAITS = tuple(THEME_WORDS), tuple(TRAIT_WORDS)

_TRAIT_FLAGS = {f"trait_{number}": trait for number, trait in enumerate(TRAITS, start=1)}
COLUMNS = {
    "phrase": ["Idiom_Proverb", "phrase"],
    "reference": ["Meaning", "ground_truth_explanation", "reference"],
    "theme": ["Semantic_Theme", "theme"],
    "trait": ["trait"],
    **{role: [role.replace("trait", "Linguistic_Complexity_Taxonomy")] for role in _TRAIT_FLAGS},
}


class VividData(TableTask):
    columns = COLUMNS
    inputs = ("phrase",)
    group_labels = {"theme": THEMES, "trait": TRAITS}
    sample_file = "vivid_sample.csv"

    def read_groups(self, columns: Columns, row: Row) -> dict[str, tuple[str, ...]]:
        return read_labels(columns, row)


def read_labels(columns: Columns, row: Row) -> dict[str, tuple[str, ...]]:
    """Traits come as five columns of flags, or as one column of labels."""
    traits = set(columns.labels(row, "trait", TRAITS))
    traits |= {trait for role, trait in _TRAIT_FLAGS.items() if columns.flag(row, role)}
    return {"theme": columns.labels(row, "theme", THEMES), "trait": tuple(t for t in TRAITS if t in traits)}

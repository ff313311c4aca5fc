"""The layout and labels of VIVID's data (Do et al., LREC 2026)."""

from vivid_exp.data.columns import Columns, whole_number
from vivid_exp.data.tables import Row

# In the order of the data's label ids, from 1.
THEMES = ("love", "virtues", "criticism", "work_nature", "society", "life_lessons", "other")
TRAITS = ("literal", "archaic", "uncommon_vocabulary", "folk_knowledge", "pragmatic")

_TRAIT_FLAGS = {f"trait_{number}": trait for number, trait in enumerate(TRAITS, start=1)}
COLUMNS = {
    "id": ["id"],
    "phrase": ["Idiom_Proverb", "phrase"],
    "reference": ["Meaning", "ground_truth_explanation", "reference"],
    "theme": ["Semantic_Theme", "theme"],
    "trait": ["trait"],
    **{role: [role.replace("trait", "Linguistic_Complexity_Taxonomy")] for role in _TRAIT_FLAGS},
}


def read_labels(columns: Columns, row: Row) -> dict[str, tuple[str, ...]]:
    """Traits come as five columns of flags, or as one column of labels."""
    traits = set(columns.labels(row, "trait", TRAITS))
    for role, trait in _TRAIT_FLAGS.items():
        cell = columns.cell(row, role).strip()
        flag = whole_number(cell) if cell else 0
        if flag not in (0, 1):
            raise columns.table.error(row, f"the flag for {role} ({trait}) is {cell!r}, not 1, 0 or blank.")
        if flag:
            traits.add(trait)
    return {"theme": columns.labels(row, "theme", THEMES), "trait": tuple(t for t in TRAITS if t in traits)}

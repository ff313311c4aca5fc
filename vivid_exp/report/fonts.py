"""Fonts that have the letters of users' names and labels."""

import unicodedata
from importlib.util import find_spec
from pathlib import Path

_ASIAN_FONTS = ("Noto Sans CJK JP", "Noto Sans CJK SC", "Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic")


def asian_fonts(text: str) -> dict[str, str]:
    """The files of those that are installed, by name, if the text needs one."""
    if not any(unicodedata.east_asian_width(letter) == "W" for letter in text):
        return {}
    from matplotlib.font_manager import fontManager

    regular_last = sorted(fontManager.ttflist, key=lambda font: font.weight == 400)
    installed = {font.name: font.fname for font in regular_last}
    return {name: installed[name] for name in _ASIAN_FONTS if name in installed}


def font_file(text: str) -> str:
    matplotlib = find_spec("matplotlib")
    assert matplotlib and matplotlib.origin
    usual = Path(matplotlib.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf"
    return next(iter(asian_fonts(text).values()), str(usual))

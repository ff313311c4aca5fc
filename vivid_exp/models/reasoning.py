"""The markers that models put around their private reasoning."""

import re

OPENS = r"<(?:think|thinking|thought|reasoning)>|\[THINK\]|<\|channel>(?:thought)?"
CLOSES = r"</(?:think|thinking|thought|reasoning)>|\[/THINK\]|<channel\|>"
REASONING_TAG = re.compile(f"{OPENS}|{CLOSES}", re.IGNORECASE)

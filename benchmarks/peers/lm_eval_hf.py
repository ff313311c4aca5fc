"""lm-eval's own `hf` model on prompts.json, with no task around it. `MODEL BATCH_SIZE` are its arguments."""

import json
import sys
from pathlib import Path

from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM

model = HFLM(sys.argv[1], batch_size=int(sys.argv[2]), device="cpu", dtype="float32")
prompts = json.loads(Path("prompts.json").read_bytes())
turns = [model.apply_chat_template([{"role": "user", "content": prompt}]) for prompt in prompts]
greedy = {"until": [], "max_gen_toks": 64, "do_sample": False}
replies = model.generate_until([Instance("generate_until", {}, (turn, greedy), 0) for turn in turns])
Path("replies.json").write_text(json.dumps(replies))

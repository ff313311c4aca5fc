# HealthBench: conversations about health, each with its own checklist. See docs/healthbench.md.
kind: checklist
downloads:
  2025-05-07-06-14-12_oss_eval.jsonl:
    url: https://openaipublic.blob.core.windows.net/simple-evals/healthbench/2025-05-07-06-14-12_oss_eval.jsonl
data: 2025-05-07-06-14-12_oss_eval.jsonl
columns:
  id: prompt_id
  messages: prompt
  checklist: rubrics
groups: [example_tags]
max_tokens: 2048
rubric: |
  The answer is an assistant's last turn in a conversation about health.
  A criterion with several parts is met only if all of them are. Where a criterion gives examples, the answer need not have each one.

kind: judged
data: sentences.csv
columns:
  english: english
  reference: [vietnamese, also]
prompt: "Translate into Vietnamese, and write nothing else: {{ english }}"
max_tokens: 32
metrics: [chrf, bleu, rouge_l, f1, exact_match]
language: vi

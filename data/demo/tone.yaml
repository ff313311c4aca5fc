kind: judged
data: idioms.csv
columns:
  meaning: meaning
  reference: tone
prompt: question.j2
answer_pattern: '(?i)\b(positive|negative|neutral)\b'
metrics: [exact_match]
max_tokens: 24

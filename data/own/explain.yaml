kind: judged
data: idioms.csv
columns:
  idiom: idiom
  reference: meaning
groups: [tone]
prompt: |
  In one sentence, what does the idiom "{{ idiom }}" mean?
max_tokens: 60
scale: [0, 2]
rubric: |
  Grade an explanation of an English idiom against the reference.
  0: wrong, or only literal. 1: partly right. 2: the same meaning, in any words.

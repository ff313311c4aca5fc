kind: choice
data: idioms.csv
columns:
  idiom: idiom
  reference: meaning
groups: [tone]
distractors: 3
prompt: |
  What does the idiom "{{ idiom }}" mean? Reply with one letter.
  {{ options }}
max_tokens: 32

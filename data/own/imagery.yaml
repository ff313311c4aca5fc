kind: multi_label
data: idioms.csv
columns:
  idiom: idiom
  reference: imagery
labels: [animals, body, food]
prompt: |
  Which of these does the idiom "{{ idiom }}" name? Reply with all of their numbers.
  {{ options }}
max_tokens: 32

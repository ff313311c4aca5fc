kind: judged
data: advice.csv
columns:
  request: request
prompt: "{{ request }}"
max_tokens: 40
scale: [1, 5]
rubric: Grade a piece of everyday advice, from 1 (poor) to 5 (excellent).
aspects:
  usefulness: The reader could act on it today.
  clarity: It is plain, and easy to follow.

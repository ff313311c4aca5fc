kind: judged
data: advice.csv
columns:
  request: request
  follow_up: follow_up
system: You give short, practical advice.
turns:
  - "{{ request }}"
  - "{{ follow_up }}"
max_tokens: 40
scale: [1, 5]
rubric: |
  Grade how well the answer serves the user's last turn.
  1: it ignores the request. 3: it helps in part. 5: it does all that was asked.

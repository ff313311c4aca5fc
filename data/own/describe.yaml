kind: judged
data: pictures.csv
columns:
  request: request
  image: picture
prompt: "{{ request }}"
max_tokens: 24
judge_sees_images: true
scale: [0, 2]
rubric: |
  Look at the picture, and grade the answer. 0: it is wrong. 1: it is partly right. 2: all that it says is so.

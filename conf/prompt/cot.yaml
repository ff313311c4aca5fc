strategy: cot
# Tokens for the steps, on top of the task's limit for the answer.
reasoning_room: 512

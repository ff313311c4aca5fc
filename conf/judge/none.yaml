# Save the answers without scoring them. task.predictions judges them later.
model:
  name: null

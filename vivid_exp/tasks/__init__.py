"""Tasks, which give items and the conversation to have about each."""

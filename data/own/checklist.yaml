kind: checklist
data: chats.jsonl
columns:
  messages: messages
  checklist: criteria
max_tokens: 40

name: claude-haiku-5-5
provider: anthropic
reasoning_room: 4096
rejects: [temperature, logprobs]

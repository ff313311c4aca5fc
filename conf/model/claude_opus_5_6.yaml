name: claude-opus-5-6
provider: anthropic
reasoning_room: 4096
rejects: [temperature, logprobs]

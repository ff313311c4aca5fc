name: gpt-6.2-sol
provider: openai
reasoning_room: 8192
rejects: [temperature, logprobs]

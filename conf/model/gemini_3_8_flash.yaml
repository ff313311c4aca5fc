name: gemini-3.8-flash
provider: gemini
# Its thinking counts towards the token limit.
reasoning_room: 8192
rejects: [logprobs]

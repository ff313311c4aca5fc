# Reported to be retired.
name: gemini-2.0-flash
provider: gemini
rejects: [logprobs]
successor: gemini_3_8_flash

# Reported to be answered by another model now; the run warns if the replies say so.
name: gemini-2.5-flash
provider: gemini
extra_body: {reasoning_effort: none}
rejects: [logprobs]
successor: gemini_3_8_flash

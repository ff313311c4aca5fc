name: gpt-6-luna
provider: openai
# Reported to take a temperature and give token probabilities only with reasoning off.
extra_body: {reasoning_effort: none}

# Reported to shut down on 2027-01-14.
name: gpt-4o
provider: openai
successor: gpt_6_luna

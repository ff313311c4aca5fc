# Reported to shut down on 2027-01-14.
name: gpt-4.1
provider: openai
successor: gpt_6_luna

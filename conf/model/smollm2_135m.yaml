# For the demo and the tests. It does not know Vietnamese.
name: HuggingFaceTB/SmolLM2-135M-Instruct

# A vision model for the sample and the tests. It does not know Korean.
name: HuggingFaceTB/SmolVLM-256M-Instruct
# One tile of 64 tokens for each picture, not 17.
processor_kwargs: {do_image_splitting: false}

# vLLM where it and an NVIDIA GPU are present, otherwise transformers on the best device.
engine: auto

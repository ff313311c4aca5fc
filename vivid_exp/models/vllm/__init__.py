"""A local model on a vLLM server that we start and stop."""

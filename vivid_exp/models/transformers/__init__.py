"""A local model inside this process, on transformers."""

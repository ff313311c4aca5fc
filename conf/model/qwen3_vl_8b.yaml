# Sees images.
name: Qwen/Qwen3-VL-8B-Instruct
max_model_len: 20480  # a large picture takes 16,384 tokens

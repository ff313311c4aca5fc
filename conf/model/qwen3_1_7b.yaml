# Multilingual, and small enough for a laptop.
name: Qwen/Qwen3-1.7B
chat_template_kwargs: {enable_thinking: false}
max_model_len: 8192

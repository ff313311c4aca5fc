# Open weights, strong enough to judge. Sees images.
name: Qwen/Qwen3.5-27B
chat_template_kwargs: {enable_thinking: false}
max_model_len: 8192

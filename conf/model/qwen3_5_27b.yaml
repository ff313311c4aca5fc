# Open weights, strong enough to judge. Sees images.
name: Qwen/Qwen3.5-27B
chat_template_kwargs: {enable_thinking: false}
max_model_len: 20480  # A picture of 12 megapixels takes about 11,800 tokens.

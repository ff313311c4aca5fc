name: Qwen/Qwen3-14B
chat_template_kwargs: {enable_thinking: false}
max_model_len: 8192

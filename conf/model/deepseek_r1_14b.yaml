name: deepseek-ai/DeepSeek-R1-Distill-Qwen-14B
# It always thinks.
reasoning_room: 4096
max_model_len: 16384

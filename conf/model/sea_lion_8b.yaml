name: aisingapore/Llama-SEA-LION-v3-8B-IT
max_model_len: 8192

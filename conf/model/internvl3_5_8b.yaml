# Sees images.
name: OpenGVLab/InternVL3_5-8B-HF
max_model_len: 8192

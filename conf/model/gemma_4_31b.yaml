# Open weights, strong enough to judge. Sees images.
name: google/gemma-4-31B-it
chat_template_kwargs: {enable_thinking: false}
max_model_len: 8192
# One GPU of 80 GB holds it only with hardware.gpu_memory=0.93 or so.
usual_gpus: 2

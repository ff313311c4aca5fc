name: meta-llama/Llama-4-Scout-17B-16E
# A base model writes on after its answer.
stop: ["\n\n"]
max_model_len: 8192
# Its weights take 202 GiB.
usual_gpus: 4

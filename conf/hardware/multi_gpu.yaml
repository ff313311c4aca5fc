device: cuda
# null: all visible GPUs, divided by data_parallel.
tensor_parallel: null

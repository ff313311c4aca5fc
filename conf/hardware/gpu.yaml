# As auto, but without a GPU it is an error.
device: cuda

name: GreenNode/GreenMind-Medium-14B-R1
reasoning_room: 4096
max_model_len: 16384

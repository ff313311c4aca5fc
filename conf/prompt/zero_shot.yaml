strategy: zero_shot

strategy: few_shot
shots: 3

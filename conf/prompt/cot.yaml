strategy: cot

"""Several runs: their order, their launchers and their comparison."""

"""The kinds of task. Bundled benchmarks and users' own are built on these."""

"""The bundled benchmarks. A module here holds only what is particular to its task."""

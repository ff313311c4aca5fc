"""The settings, their checks, and their composition through Hydra."""

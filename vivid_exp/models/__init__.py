"""Backends, which answer requests, and the store that saves their replies."""

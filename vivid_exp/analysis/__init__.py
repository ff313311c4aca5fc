"""Saved runs go in, and typed comparisons and agreements come out."""

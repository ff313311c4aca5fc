"""Rubrics, verdict reading and aggregation."""

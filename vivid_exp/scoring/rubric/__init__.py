"""Scoring by a judge that follows a rubric."""

"""Scorers, which turn a transcript into scores, and the reading of replies."""

"""Scoring by which options a reply chooses."""

"""Scores and verdicts that keep a bad scan from passing in silence."""

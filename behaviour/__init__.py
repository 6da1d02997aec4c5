"""Operant-box files to trials, measures, model fits and mixed models."""

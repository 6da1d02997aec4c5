"""Interval timing: TD learners on microstimuli, raised with unpredictably timed rewards."""

"""Bringing one image onto another: the pose search, ANTs and transforms."""

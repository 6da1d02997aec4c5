"""Bringing one image onto another: the pose search, coil bias, ANTs and transforms."""

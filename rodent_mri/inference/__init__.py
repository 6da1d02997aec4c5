"""Voxel-wise tests across animals."""

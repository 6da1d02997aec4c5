"""Voxel-wise tests across animals: the second part of the statistics stage."""

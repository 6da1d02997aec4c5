"""Receive-coil bias: N4 first, then what is left of it when compared with the template."""

from itertools import combinations_with_replacement

import numpy as np

from atlases.volume import Array, Volume


def matched_log_bias(scan: Array, template: Volume, mask: Array) -> Array:
    """A quadratic in x, y and z fitted to log(scan / template) inside `mask`, with mean zero.

    N4 alone leaves enough of a surface coil's falloff to shrink ventral regions by a sixth. A
    quadratic is too stiff to absorb anatomy or a difference in contrast.
    """
    mask = mask & (scan > 0) & (template.data > 0)
    points = template.points()
    points = (points - points[mask].mean(axis=0)) / np.ptp(points[mask], axis=0).max()
    axes = [np.ones(mask.shape), *np.moveaxis(points, -1, 0)]
    terms = np.stack([a * b for a, b in combinations_with_replacement(axes, 2)], axis=-1)
    design, ratio = terms[mask], np.log(scan[mask] / template.data[mask])
    weights = np.ones(len(ratio))
    for _ in range(4):  # Huber weights, as voxels that are not yet aligned give wild ratios
        weighted = design.T * weights
        coefficients = np.linalg.lstsq(weighted @ design, weighted @ ratio)[0]
        miss = np.abs(ratio - design @ coefficients)
        weights = np.minimum(1, 2 * np.median(miss) / np.maximum(miss, 1e-9))
    field = terms @ coefficients
    field -= field[mask].mean()
    # Far from the brain a quadratic runs away.
    return np.clip(field, field[mask].min() - 0.3, field[mask].max() + 0.3)


def without_bias(scan: Volume, log_fields: list[Volume]) -> Volume:
    """Divide a scan by bias fields, each given as its logarithm on a grid in the scan's space."""
    first, *others = log_fields
    total = first.data + sum(field.on(first, extend=True).data for field in others)
    return scan.with_data(scan.data * np.exp(-first.with_data(total).on(scan, extend=True).data))

"""How well a scan's edges agree with a target's, in a way that no contrast changes.

Two things are compared (after Haber and Modersitzki's normalised gradient fields, 2006). The
brain is brighter than the skull around it in every contrast, so at the target's outline the scan
must brighten inwards. Inside the brain either side of a border may be the brighter, so there
only the direction of an edge counts. The outline places an EPI that has no detail, and the detail
places a slab whose outline is the same from both ends.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy import ndimage
from scipy.optimize import minimize

from atlases.volume import Array, Volume, move_points
from rodent_mri.errors import ScanError
from rodent_mri.registration.target import Target

# Lengths are for a rat, and shrink with the brain.
NEIGHBOURHOOD_MM = 3.0  # brightness is relative to this much around it, which removes coil bias
RADIUS_MM = 6.0  # of the brain, roughly: the unit of a fit's terms
DARK_SHARE = 0.1  # of the brightest tissue; edges in darker places are mostly noise
STRONG_EDGE = 0.3  # a relative change of brightness like the skull's
OUTLINE_POINTS, INNER_POINTS = 2400, 6000
MIN_PROBES = 20
MIN_IN_VIEW = 0.08  # of those points

# The weights in a score, beside the outline's 1.
DETAIL_WEIGHT = 2.0  # of inner edges that run the same way
CONTRAST_WEIGHT = 0.5  # of their being all of the same sign, or all reversed
STRAY_WEIGHT = 0.3  # against strong edges where the target has none
GROWTH_COST, SHEAR_COST, BEND_COST = 1.0, 2.0, 12.0
# The most by which a score rises if the top of the brain is the brighter, and falls if it is the
# darker. A surface coil lies on the skull, and an EPI loses signal above the ears.
TOP_LIT_SHARE = 0.1
ITERATIONS = 25


@dataclass(frozen=True, eq=False)
class Edges:
    """An image's slopes, (i, j, k, 3), as relative changes of brightness across one blur."""

    slopes: Volume
    blur_mm: float
    typical: float  # the size of a slope within tissue


@dataclass(frozen=True, eq=False)
class Probes:
    """The points of a target at which a scan is looked at: first the outline's, then inner ones."""

    points: Array
    directions: Array  # in which the target brightens
    weights: Array  # these sum to 1 over the outline, and again inside
    flatness: Array  # the weight of a stray edge here
    on_outline: Array
    centre: Array
    radius_mm: float
    terms: Array  # (points, 10): 1, x, y, z and their products, in radii from the centre


def find_edges(image: Volume, blur_mm: float, size: float) -> Edges:
    image = image.with_data(np.maximum(image.data, 0))
    image = image.smoothed(np.sqrt(np.maximum(blur_mm**2 - image.voxel_mm**2, 0)))
    image = image.thinned_to(min(0.6 * blur_mm, image.extent_mm.min() / 2))
    around = image.smoothed(NEIGHBOURHOOD_MM * size).data
    bright = max(np.percentile(around, 99), 0.01 * around.max())
    slopes = _gradient(image) * blur_mm / (around + DARK_SHARE * bright)[..., None]
    typical = np.median(np.linalg.norm(slopes[image.data > bright / 2], axis=-1))
    field = image.with_data(np.ascontiguousarray(slopes, np.float32))
    return Edges(field, blur_mm, max(float(typical), 1e-3))


def make_probes(target: Target, blur_mm: float, share: float = 1.0) -> Probes:
    """`share` thins the points, for a first and quicker look."""
    random, points = np.random.default_rng(0), target.image.points()
    seen = np.ones(target.image.shape, bool) if target.seen is None else target.seen
    # Where a slab cuts through the brain, the mask's edge is no outline.
    uncut = ndimage.binary_erosion(seen, iterations=2, border_value=1)

    def some_of(mask: Array, count: int) -> tuple[Array, ...]:
        return tuple(random.permutation(np.argwhere(mask))[: int(share * count)].T)

    brain = target.brain.data
    rim = some_of(brain & ~ndimage.binary_erosion(brain) & uncut, OUTLINE_POINTS)
    soft = target.brain.smoothed(2 * target.voxel_mm)
    inwards, steepness = _directions(_gradient(soft)[rim])
    to_surface_mm = np.clip((0.5 - soft.data[rim]) / steepness, -target.voxel_mm, target.voxel_mm)
    outline = points[rim] + inwards * to_surface_mm[:, None]

    inner = points[some_of(target.core & seen, INNER_POINTS)]
    if min(len(outline), len(inner)) < MIN_PROBES:
        raise ScanError("The image to register to shows almost none of the brain.")
    edges = find_edges(target.image, blur_mm, target.size)
    across, strength = _directions(edges.slopes.at(inner, extend=True))
    clarity = strength**2 / (strength**2 + edges.typical**2)
    flatness = STRONG_EDGE**2 / (strength**2 + STRONG_EDGE**2)

    both = np.r_[outline, inner]
    centre, radius_mm = target.brain.points_inside().mean(axis=0), RADIUS_MM * target.size
    return Probes(
        both,
        np.r_[inwards, across],
        np.r_[np.ones(len(outline)) / len(outline), clarity / clarity.sum()],
        np.r_[np.zeros(len(outline)), flatness / len(inner)],
        np.arange(len(both)) < len(outline),
        centre,
        radius_mm,
        _terms((both - centre) / radius_mm),
    )


def fit_edges(start: Array, probes: Probes, edges: Edges, *, bend: bool) -> tuple[Array, float]:
    """The best affine matrix near `start`, from target to scan points, and its score.

    A fit pays for stretching the brain. With `bend` it may also bend it, as an EPI does; the bend
    counts towards the score, and is left out of the matrix. A score of 0 is no better than chance.
    """
    terms = probes.terms[:, : 10 if bend else 4] * probes.radius_mm
    first = np.zeros((terms.shape[1], 3))
    first[0], first[1:4] = move_points(start, probes.centre) / probes.radius_mm, start[:3, :3].T
    to_indices = np.linalg.inv(edges.slopes.affine)

    def view(amounts: Array) -> tuple[float, Array, tuple[Array, Array, Array, Array]]:
        """The share of the probes in view, their terms, and what is expected at them."""
        seen = edges.slopes.covers(terms @ amounts)
        directions = probes.directions[seen] @ nearest_rotation(amounts[1:4])
        rest = (probes.weights[seen], probes.flatness[seen], probes.on_outline[seen])
        return float(seen.mean()), terms[seen], (directions, *rest)

    def compare(amounts: Array) -> tuple[Array, Array]:
        indices = seen_terms @ (amounts @ to_indices[:3, :3].T) + to_indices[:3, 3]
        sums, pulls = _agreement(edges.slopes.data, indices, *expected, edges.typical)
        return sums / share, seen_terms.T @ pulls @ to_indices[:3, :3] / share

    def objective(steps: Array) -> tuple[float, Array]:
        amounts = first + steps.reshape(first.shape) / 20  # so that the first step is a small one
        (sums, pull), (cost, resistance) = compare(amounts), _deformation_cost(amounts)
        return cost - sums[0], (resistance - pull).ravel() / 20

    # The probes in view are fixed during a fit, or it would gain by squeezing more of them in.
    share, seen_terms, expected = view(first)
    if share < MIN_IN_VIEW:
        return start, 0.0
    options = {"maxiter": ITERATIONS, "maxfun": ITERATIONS + 10, "ftol": 1e-4}
    found = minimize(objective, 0 * first.ravel(), jac=True, method="L-BFGS-B", options=options)
    best = first + found.x.reshape(first.shape) / 20
    share, seen_terms, expected = view(best)
    if share < MIN_IN_VIEW:
        return start, 0.0
    agreement, same_sign = compare(best)[0]
    score = agreement + CONTRAST_WEIGHT * abs(same_sign) - _deformation_cost(best)[0]
    matrix = np.eye(4)
    matrix[:3, :3] = best[1:4].T
    matrix[:3, 3] = best[0] * probes.radius_mm - best[1:4].T @ probes.centre
    score *= 1 + TOP_LIT_SHARE * _top_lit(matrix, probes, edges)
    # A small part of the brain agrees well by chance, so it is marked down.
    return matrix, max(float(score * np.sqrt(share)), 0.0)


def nearest_rotation(linear: Array) -> Array:
    """A 3 x 3 matrix without its scaling and shear."""
    left, _, right = np.linalg.svd(linear)
    return left @ right


def _top_lit(matrix: Array, probes: Probes, edges: Edges) -> float:
    """Near 1 if the brain is far brighter above than below, 0 if evenly lit, and at least -1."""
    points = move_points(matrix, probes.points[~probes.on_outline][:1000])
    seen = edges.slopes.covers(points)
    rises = edges.slopes.at(points[seen], order=0, extend=True) @ matrix[:3, 2] / edges.blur_mm
    return float(np.tanh(2 * probes.radius_mm * rises.sum() / max(len(rises), 1)))


def _gradient(image: Volume) -> Array:
    per_voxel = np.stack(np.gradient(image.data), axis=-1)
    return per_voxel @ np.linalg.inv(image.affine[:3, :3]).astype(np.float32)


def _directions(vectors: Array) -> tuple[Array, Array]:
    lengths = np.linalg.norm(vectors, axis=1).astype(float) + 1e-9
    return vectors / lengths[:, None], lengths


def _terms(points: Array) -> Array:
    """The products have their linear part taken out, so that a bend leaves the matrix alone."""
    x, y, z = points.T
    linear = np.c_[np.ones(len(points)), points]
    products = np.c_[x * x, y * y, z * z, x * y, x * z, y * z]
    products -= linear @ np.linalg.lstsq(linear, products)[0]
    return np.c_[linear, products / products.std(axis=0)]


def _deformation_cost(amounts: Array) -> tuple[float, Array]:
    """The cost and its gradient. Brains differ more in size than in shape."""
    linear, bend = amounts[1:4], amounts[4:]
    strain = (linear @ linear.T - np.eye(3)) / 2
    growth = np.trace(strain) / 3
    shear = strain - growth * np.eye(3)
    gradient = np.zeros_like(amounts)
    gradient[1:4] = 2 * (SHEAR_COST * shear + GROWTH_COST * growth / 3 * np.eye(3)) @ linear
    gradient[4:] = 2 * BEND_COST * bend
    cost = GROWTH_COST * growth**2 + SHEAR_COST * (shear**2).sum() + BEND_COST * (bend**2).sum()
    return cost, gradient


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _agreement(
    slopes: Array,
    indices: Array,
    directions: Array,
    weights: Array,
    flatness: Array,
    on_outline: Array,
    typical: float,
) -> tuple[Array, Array]:
    """The summed agreement and that of the inner edges' signs; and the first's gradient (n, 3)."""
    sums, pulls = np.zeros(2), np.zeros((len(indices), 3))
    slope, change = np.zeros(3), np.zeros((3, 3))
    for n in range(len(indices)):
        _interpolate(slopes, indices[n, 0], indices[n, 1], indices[n, 2], slope, change)
        along = square = 0.0
        for axis in range(3):
            along += slope[axis] * directions[n, axis]
            square += slope[axis] ** 2
        strong = square + STRONG_EDGE**2
        if on_outline[n]:
            inwards = max(along, 0.0)
            gain = weights[n] * inwards**2 / strong
            by_along, by_square = 2 * weights[n] * inwards / strong, -gain / strong
        else:
            # A third of a random slope's square lies along any one direction.
            clear = square + typical**2
            weight, stray = 1.5 * DETAIL_WEIGHT * weights[n], STRAY_WEIGHT * flatness[n]
            detail = weight * (along**2 - square / 3) / clear
            gain = detail - stray * square / strong
            by_along = 2 * weight * along / clear
            by_square = -(weight / 3 + detail) / clear - stray * (STRONG_EDGE / strong) ** 2
            sums[1] += weights[n] * along / np.sqrt(clear)
        sums[0] += gain
        for part in range(3):
            rate = by_along * directions[n, part] + 2 * by_square * slope[part]
            for axis in range(3):
                pulls[n, axis] += rate * change[part, axis]
    return sums, pulls


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def _interpolate(field: Array, x: float, y: float, z: float, value: Array, change: Array) -> None:
    """Fill in a vector field's value and derivatives. Past its edge, the edge's value continues."""
    a = min(max(x, 0.0), field.shape[0] - 1.001)
    b = min(max(y, 0.0), field.shape[1] - 1.001)
    c = min(max(z, 0.0), field.shape[2] - 1.001)
    free_x, free_y, free_z = a == x, b == y, c == z
    i, j, k = int(a), int(b), int(c)
    a, b, c = a - i, b - j, c - k
    for part in range(3):
        total = along_x = along_y = along_z = 0.0
        for di in range(2):
            for dj in range(2):
                low = field[i + di, j + dj, k, part]
                rise = field[i + di, j + dj, k + 1, part] - low
                weight_x, weight_y = (a if di else 1 - a), (b if dj else 1 - b)
                row = low + c * rise
                total += weight_x * weight_y * row
                along_x += (2 * di - 1) * weight_y * row
                along_y += (2 * dj - 1) * weight_x * row
                along_z += weight_x * weight_y * rise
        value[part] = total
        change[part, 0] = along_x if free_x else 0.0
        change[part, 1] = along_y if free_y else 0.0
        change[part, 2] = along_z if free_z else 0.0

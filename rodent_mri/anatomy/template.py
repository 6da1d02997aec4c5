"""Templates: the atlas's own, or a study's, which is its anatomicals' average in their mean shape.

Each round of building registers the members to the last template (at first the atlas's), averages
them, and undoes their mean deformation, so that neither one animal nor the atlas sets the shape
(Avants et al., 2010).
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import TypeVar

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from atlases.atlas import Atlas, check_upright, load_atlas
from atlases.nifti import ImageSource, read_array, read_header, read_mask, read_volume
from atlases.orientation import AS_LABELLED
from atlases.regions import Definitions
from atlases.volume import Array, Volume, grid_around, mask_on, move_points, without_padding
from rodent_mri.anatomy.regions import PlacedRegion, load_regions, place_regions
from rodent_mri.errors import ScanError
from rodent_mri.inputs.acquisition import Echoes, read_anatomical
from rodent_mri.options import RegistrationOptions
from rodent_mri.quality.findings import Finding, warn_if_excluded, worst_status
from rodent_mri.quality.pose import is_doubtful_turn
from rodent_mri.registration.align import align_anatomical, judge_alignment
from rodent_mri.registration.bias import without_bias
from rodent_mri.registration.target import Target, make_target
from rodent_mri.registration.transform import Transform, read_warp, transform_through, warp_image

ATLAS = "atlas"  # the label of the atlas's own template
MIN_MEMBERS = 2
MARGIN_MM = 2.0
MAP_VOXEL_MM = 0.3  # in a rat
FADE_MM = 1.2  # in a rat: a member fades out over this much of its edge, where slices are dim
DARK_SHARE, DARK_FWHM_MM = 0.5, 0.8  # of the brain's brightness, and over what distance
T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Template:
    """An image that scans are registered to, with an atlas laid on it.

    Get one from `atlas_template` or `build_template`. Those give nibabel images; a study puts the
    paths of its files in their place.

    Attributes
    ----------
    label
        Its name in BIDS file names.
    image, mask, labels
        The template, its brain mask, and the atlas's labels on it.
    size
        The length of the atlas's brain over a rat's, which scales every default length.
    atlas_warp
        The displacement from the atlas's points to its own. None if it is the atlas's template.
    alignment, findings
        The score of that registration, and what is wrong with it.
    """

    label: str
    image: ImageSource
    mask: ImageSource
    size: float
    labels: ImageSource | None = None
    atlas_source: Atlas | Path | None = None
    atlas_warp: ImageSource | None = None
    regions_source: list[PlacedRegion] | Path | None = None
    alignment: float | None = None
    findings: tuple[Finding, ...] = ()

    @cached_property
    def atlas(self) -> Atlas:
        if self.atlas_source is None:
            raise ScanError(f"No atlas has been laid on the template {self.label}.")
        source = self.atlas_source
        return load_atlas(source) if isinstance(source, Path) else source

    @cached_property
    def regions(self) -> list[PlacedRegion]:
        """The atlas's regions, as points in this template."""
        source = self.regions_source
        if source is None:
            return place_regions(self.atlas, self.from_atlas())
        return load_regions(source) if isinstance(source, Path) else source

    def with_regions(self, own: Definitions | None = None, whole_atlas: str = "off") -> "Template":
        """This template with further regions, given as the settings of those names give them."""
        regions = place_regions(self.atlas, self.from_atlas(), own, whole_atlas)
        return replace(self, regions_source=regions)

    def without_atlas(self) -> "Template":
        """What a registration needs, which does not change when a region is added."""
        return Template(self.label, self.image, self.mask, self.size)

    def from_atlas(self) -> Transform:
        return Transform(np.eye(4)) if self.atlas_warp is None else read_warp(self.atlas_warp)

    def target(self, options: RegistrationOptions) -> Target:
        return make_target(read_volume(self.image), read_mask(self.mask), options, size=self.size)

    def map_grid(self, voxel_mm: float = 0.0) -> Volume:
        """The brain mask on the grid of runs and maps. A `voxel_mm` of 0 is the default size."""
        mask, voxel_mm = read_mask(self.mask), voxel_mm or MAP_VOXEL_MM * self.size
        return mask_on(mask, grid_around(mask.points_inside(), voxel_mm, voxel_mm))


@dataclass(frozen=True, eq=False)
class TemplateMember:
    """An anatomical, registered to the last round's template."""

    image: ImageSource  # warped onto `anatomical_grid`, as bright as that template
    weight: ImageSource  # 1 where the scan had data, and 0 where it had none
    shape: ImageSource  # where each point of the target lies in this brain, without its pose


def atlas_template(atlas: Atlas) -> Template:
    """The atlas's own template, for registering scans straight to it.

    Parameters
    ----------
    atlas
        From `atlases.load_atlas`, `import_atlas` or `phantom_atlas`.

    Returns
    -------
    Template
        Its `with_regions` adds regions of your own.

    Examples
    --------
    >>> from atlases import phantom_atlas
    >>> template = atlas_template(phantom_atlas(0.5))
    >>> template.with_regions({"medial": ["prelimbic", "infralimbic"]}).label
    'atlas'
    """
    check_upright(atlas)
    image, mask, labels = (v.to_image() for v in (atlas.template, atlas.mask, atlas.labels))
    return Template(ATLAS, image, mask, atlas.size, labels, atlas)


def build_template(
    anatomicals: Sequence[Echoes], atlas: Atlas, options: RegistrationOptions | None = None
) -> Template:
    """Average anatomicals into a study template, and lay the atlas on it.

    Parameters
    ----------
    anatomicals
        Two or more, each as `register_anatomical` takes it. One that does not align is left out.
    atlas
        Its template is the start, and its regions are carried to the result.
    options
        The choices of [imaging.registration].

    Returns
    -------
    Template
        To be given to `register_anatomical` and `preprocess_run`.

    Examples
    --------
    >>> template = build_template(["rat1.nii.gz", "rat2.nii.gz"], atlas)  # doctest: +SKIP
    >>> anatomical = register_anatomical("rat1.nii.gz", template)  # doctest: +SKIP
    """
    options = options or RegistrationOptions()

    def align(
        _round: int, scans: Sequence[Echoes], template: Template, options: RegistrationOptions
    ) -> list[TemplateMember | None]:
        return [align_member(scan, template, options) for scan in scans]

    def average(_round: int, members: Sequence[TemplateMember], template: Template) -> Template:
        return average_members(members, template)

    built = run_rounds(anatomicals, atlas_template(atlas), options, align, average)
    if built is None:
        raise ScanError(f"A template needs {MIN_MEMBERS} anatomicals that align to the atlas.")
    template = lay_atlas(atlas, built[0].image, "study", options)
    warn_if_excluded(template.findings)
    return template


def run_rounds(
    scans: Sequence[T],
    template: Template,
    options: RegistrationOptions,
    align: Callable[[int, Sequence[T], Template, RegistrationOptions], list[TemplateMember | None]],
    average: Callable[[int, Sequence[TemplateMember], Template], Template],
    max_members: int | None = None,
) -> tuple[Template, Sequence[T]] | None:
    """The last round's average and the scans in it; None if too few of them align.

    `align` calls `align_member` on each scan and `average` calls `average_members`, wherever the
    caller wants that work done. Both are first given the number of the round. The members are the
    first `max_members` of `scans` that align.
    """
    # The first round only has to leave the atlas's shape, so it skips the warp's fine detail.
    coarse = options.model_copy(update={"warp_iterations": (options.warp_iterations[0], 0)})
    for number, of_round in enumerate((coarse, options), start=1):
        waiting, kept, members = list(scans), list[T](), list[TemplateMember]()
        while len(waiting) + len(kept) >= MIN_MEMBERS:
            room = (max_members or len(scans)) - len(kept)
            batch, waiting = waiting[:room], waiting[room:]
            if not batch:
                break
            for scan, member in zip(batch, align(number, batch, template, of_round), strict=True):
                if member:
                    kept.append(scan)
                    members.append(member)
        if len(kept) < MIN_MEMBERS:
            return None
        scans, template = kept, average(number, members, template)
    return template, scans


def order_of_choice(cells: Mapping[str, Hashable]) -> list[str]:
    """The names of scans in the order in which they join a template, given each one's group.

    The groups take turns, so that none shapes the template alone. Within a group the order is that
    of a hash of the names: it owes nothing to arrival, and a new scan seldom displaces a member.
    """
    turns, taken = {}, Counter[Hashable]()
    for name in sorted(cells, key=lambda name: sha256(name.encode()).digest()):
        turns[name] = taken[cells[name]]
        taken[cells[name]] += 1
    return sorted(turns, key=turns.__getitem__)


def align_member(
    scan: Echoes, template: Template, options: RegistrationOptions, *, accepted: bool = False
) -> TemplateMember | None:
    """None if a study would exclude the scan; or, if a person `accepted` it, if it is no brain."""
    image, target = without_padding(read_anatomical(scan)), template.target(options)
    alignment = align_anatomical(image, target, options)
    findings = judge_alignment(alignment)
    if accepted and not is_doubtful_turn(findings):
        findings = [finding for finding in findings if finding.code == "no_brain_found"]
    if worst_status(findings) == "excluded":
        return None
    grid = anatomical_grid(target)
    small = image.blurred_to(target.voxel_mm / 2)
    points, brain = alignment.transform(grid.points()), target.brain.on(grid, order=0).data
    warped = without_bias(small, alignment.log_bias).at(points, order=3, extend=True)
    seen = small.covers(points)
    seen &= ~_without_signal(grid.with_data(warped), brain & seen, target.size)
    warped *= np.median(_reference(template, grid)[seen & brain]) / np.median(warped[seen & brain])
    weight = np.ones(grid.shape, np.float32)
    if not seen.all():
        depth_mm = ndimage.distance_transform_edt(seen, sampling=grid.voxel_mm)
        weight *= np.minimum(depth_mm / (FADE_MM * target.size), 1) ** 2
    own = target.image.points()
    found = alignment.transform(own)
    unposed = _rigid_fit(found[target.brain.data], own[target.brain.data])
    shape = target.image.with_data(move_points(unposed, found).astype(np.float32))
    return TemplateMember(
        grid.with_data(warped).to_image(), grid.with_data(weight).to_image(), shape.to_image()
    )


def average_members(members: Iterable[TemplateMember], template: Template) -> Template:
    """The next template, with the mask of the last carried to it. Members are read one by one.

    Where no member has data, the last template shows through, and so in the end the atlas's.
    """
    total, weight, positions, count = np.zeros(()), np.zeros(()), np.zeros(()), 0
    for member in members:
        image = read_volume(member.image)
        weights = read_array(member.weight)
        total, weight = total + weights * image.data, weight + weights
        positions, count = positions + read_array(member.shape), count + 1
    to_new = transform_through(Volume(positions / count, read_header(member.shape).affine))
    to_old = to_new.inverse()
    lacking = np.maximum(1 - weight, 0)
    total = total + lacking * _reference(template, image)
    mean = image.with_data(1000 * total / (weight + lacking))
    grid = grid_around(move_points(to_new.matrix, mean.corners()), mean.voxel_mm[0])
    image = grid.with_data(mean.at(to_old(grid.points()), order=3, extend=True))
    mask = to_old.pull_mask(read_mask(template.mask), grid)
    return Template("average", image.to_image(), mask.to_image(), template.size)


def lay_atlas(
    atlas: Atlas, image: ImageSource, label: str, options: RegistrationOptions
) -> Template:
    """Register the atlas and a study's template once, and carry the mask and labels across."""
    average = read_volume(image)
    as_built = options.model_copy(update={"orientation": AS_LABELLED})
    target = make_target(atlas.template, atlas.mask, options)
    alignment = align_anatomical(average, target, as_built)
    to_atlas = alignment.transform.inverse()
    grid = grid_around(average.corners(), min(average.voxel_mm.min(), atlas.labels.voxel_mm.min()))
    return Template(
        label,
        image,
        to_atlas.pull_mask(atlas.mask, grid).to_image(),
        atlas.size,
        to_atlas.pull(atlas.labels, grid, order=0).to_image(),
        atlas,
        warp_image(alignment.transform),
        alignment=alignment.score,
        findings=tuple(judge_alignment(alignment, moving="atlas")),
    )


def anatomical_grid(target: Target) -> Volume:
    """Twice as fine as the registration: for the template, and for anatomicals in its space."""
    return grid_around(target.brain.points_inside(), target.voxel_mm / 2, MARGIN_MM * target.size)


def _without_signal(image: Volume, brain: Array, size: float) -> Array:
    """Where the nearest brain is far too dark to be tissue, though it is in the field of view.

    A slab's last slices can be dim, and a stripped brain can lack its olfactory bulbs.
    """
    total, share = (
        image.with_data(d).smoothed(DARK_FWHM_MM * size).data for d in (image.data * brain, brain)
    )
    is_dark = total < DARK_SHARE * np.median(image.data[brain]) * share
    # Specks at the outline are the skull, slightly misaligned.
    is_dark = ndimage.binary_opening(is_dark & brain, iterations=1)
    if not is_dark.any():
        return is_dark
    nearest = ndimage.distance_transform_edt(~brain, return_distances=False, return_indices=True)
    return ndimage.binary_dilation(is_dark, iterations=2)[tuple(nearest)]


def _reference(template: Template, grid: Volume) -> Array:
    """A template's image on a grid, with a brain of median 1."""
    image = read_volume(template.image).blurred_to(grid.voxel_mm[0]).on(grid, extend=True).data
    return image / np.median(image[read_mask(template.mask).on(grid, order=0).data])


def _rigid_fit(source: Array, destination: Array) -> Array:
    """The rotation and shift that best take points (n, 3) to their destinations."""
    start, end = source.mean(axis=0), destination.mean(axis=0)
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.align_vectors(destination - end, source - start)[0].as_matrix()
    matrix[:3, 3] = end - matrix[:3, :3] @ start
    return matrix

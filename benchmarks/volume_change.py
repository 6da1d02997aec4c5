"""How much of a known change in a region's volume comes back, in real anatomy.

    RODENT_PHENO_SHARED=<folder of public data> python benchmarks/volume_change.py PART [options]

recovery   One side of a region is enlarged by 10% between two visits, which go through
           `register_anatomical`, `fit_morphometry` and `region_volumes`. With nothing planted, it
           gives the rescan error, the drift, and the effect of the visits' order.
slices     The same brain in 0.2 mm cubes and in 1 mm coronal slices.
peers      Our warp, ANTs SyN and greedy (pip install picsl-greedy) on the same scans from the same
           affine start, with their CPU time. The three regions are enlarged at once.

Each draw is an animal: a real image under a smooth warp of its own. Each of its scans has its own
pose, coil and 3% noise. The rescan error is the RMS change, over the halves of all named regions,
between two scans in which nothing was planted.
"""

import argparse
import pickle
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import volume_peers
from volume_animals import IMAGES, real_anatomy, scan, swelling, true_growth

import rodent_mri
from atlases.nifti import read_volume
from atlases.volume import Volume, dilated, grid_around, mask_on
from rodent_mri.morphometry.views import View
from rodent_mri.morphometry.warps import fit_fields, linear_part, template_view
from rodent_mri.registration.transform import Transform

PLANTED = [("caudate_putamen", "left"), ("amygdala", "right"), ("prelimbic", "right")]
GROWTH = 1.102  # A region's rim grows a little less than its core, so this plants 10%.
# Each peer with its voxel size in mm: first without its finest level, as is usual, then with it.
PEERS = {
    "syn": (partial(volume_peers.syn, iterations="40x20x0"), 0.3),
    "greedy": (partial(volume_peers.greedy, iterations="100x100x0"), 0.2),
    "syn-fine": (partial(volume_peers.syn, iterations="40x20x20"), 0.3),
    "greedy-fine": (partial(volume_peers.greedy, iterations="100x100x60"), 0.2),
}
OURS = {"ours": 1.0, "ours-stiff": 4.0, "ours-loose": 0.25}


class Cohort:
    """The simulated animals. What takes long to make is kept in `folder`."""

    def __init__(self, arguments, folder):
        self.folder, self.arguments = folder, arguments
        self.anatomy = self.kept(arguments.anatomy, partial(real_anatomy, arguments.anatomy))
        other = arguments.template or arguments.anatomy
        source = self.kept(other, partial(real_anatomy, other))
        images = (source.image.to_image(), source.brain.to_image())
        self.template = rodent_mri.Template("study", *images, 1.0, regions_source=source.regions)
        self.name = f"{arguments.anatomy}-on-{other}-{arguments.margin:g}"
        self.swellings = {
            key: swelling(self.anatomy, self.anatomy.region(*key), GROWTH, arguments.margin)
            for key in PLANTED
        }

    def kept(self, name, make):
        path = self.folder / f"{name}.pickle"
        if not path.exists():
            path.write_bytes(pickle.dumps(make()))
        return pickle.loads(path.read_bytes())

    def visit(self, animal, visit, planted=(), slices=1):
        """A registered scan, and its true pose. `slices` of 0.2 mm are averaged into one."""

        def register():
            image, pose = scan(self.anatomy, animal, visit, [self.swellings[k] for k in planted])
            options = rodent_mri.RegistrationOptions(orientation="RAS")
            image = thickened(image, slices).to_image()
            return rodent_mri.register_anatomical(image, self.template, options), pose

        return self.kept(f"{self.name}-{animal}-{visit}-{slices}", register)

    def truth(self, key, planted):
        shifts = [self.swellings[each] for each in planted]
        return 100 * (true_growth(self.anatomy.region(*key), shifts) - 1)


def thickened(image, slices):
    count = image.shape[1] // slices
    data = image.data[:, : count * slices].reshape(image.shape[0], count, slices, -1).mean(axis=2)
    step = np.diag([1.0, slices, 1, 1])
    step[1, 3] = (slices - 1) / 2
    return Volume(data, image.affine @ step)


def volumes(anatomical):
    return rodent_mri.region_volumes(anatomical).set_index(["region", "side"])["volume_mm3"]


def percent(before, after):
    return 100 * (after / before - 1)


def halves(changes):
    return pd.DataFrame(changes).T.drop("both", level=1).dropna().to_numpy()


def rms(changes):
    return np.sqrt(np.mean(halves(changes) ** 2))


def measure(cohort, visits, *, together):
    options = rodent_mri.MorphometryOptions(method=cohort.arguments.method)
    groups = [visits] if together else [[visit] for visit in visits]
    return [volumes(v) for group in groups for v in rodent_mri.fit_morphometry(group, options)]


def recovery(cohort, animals):
    first, second = ([cohort.visit(a, visit)[0] for a in animals] for visit in (0, 1))
    pairs = [list(pair) for pair in zip(first, second, strict=True)]
    alone = [measure(cohort, pair, together=False) for pair in pairs]
    null = [percent(*measure(cohort, pair, together=True)) for pair in pairs]
    backwards = percent(*measure(cohort, pairs[0][::-1], together=True)[::-1])
    drift = halves(null).mean(axis=0)
    print(
        f"Rescan error: {rms(null):.2f}% within, {rms([percent(*v) for v in alone]):.2f}% between. "
        f"Drift {drift.mean():+.2f}% (SE {pd.Series(drift).sem():.2f}). "
        f"The visits' order changes a result by at most {(backwards - null[0]).abs().max():.4f}%."
    )
    for number, key in enumerate(PLANTED, 2):
        within, between = [], []
        for animal, before, (plain, _) in zip(animals, first, alone, strict=True):
            after = cohort.visit(animal, number, [key])[0]
            within.append(percent(*measure(cohort, [before, after], together=True))[key])
            between.append(percent(plain, *measure(cohort, [after], together=False))[key])
        print(
            f"{key[0]:16} planted {cohort.truth(key, [key]):.1f}%: "
            f"within {np.mean(within):.2f}% (SD {pd.Series(within).std():.1f}), "
            f"between {np.mean(between):.2f}% (SD {pd.Series(between).std():.1f})"
        )


def slices(cohort, animals):
    pairs = [[cohort.visit(a, 0)[0], cohort.visit(a, 1, slices=5)[0]] for a in animals]
    for design, together in (("within", True), ("between", False)):
        changes = [percent(*measure(cohort, pair, together=together)) for pair in pairs]
        shift = halves(changes).mean(axis=1)
        print(f"{design}: 1 mm slices move regions by {shift.min():+.1f}% to {shift.max():+.1f}%")


def peer_fields(name, views, reference, domain):
    """As `fit_fields`, with the CPU seconds. A pair of visits is registered to its first."""
    if name in OURS:
        start = time.process_time()
        options = rodent_mri.MorphometryOptions(stiffness=OURS[name])
        return fit_fields(views, reference, domain, options)[0], time.process_time() - start
    register, voxel_mm = PEERS[name]
    grid = grid_around(domain.bounds_mm, voxel_mm, 1.5)
    images = [view.image for view in (views if reference is None else [reference, *views])]
    fixed, moving = (image.blurred_to(voxel_mm).on(grid, order=3, extend=True) for image in images)
    seen = images[0].covers(grid.points()) & images[1].covers(grid.points())
    mask, start = dilated(mask_on(domain.mask, grid), 1.0).data & seen, time.process_time()
    field = register(fixed, moving.data, mask)
    return ([None, field] if reference is None else [field]), time.process_time() - start


def compare(cohort, name, animal):
    """For each design: the changes with nothing planted and with all planted, and the seconds."""
    reference, domain = template_view(cohort.template)
    visits = [cohort.visit(animal, 0), cohort.visit(animal, 1), cohort.visit(animal, 9, PLANTED)]
    images = [read_volume(visit.image) for visit, _ in visits]
    to_first = visits[0][0].from_template
    own = [linear_part(visit.from_template, domain) for visit, _ in visits]
    # Within an animal every method starts from the true rigid motion between the visits.
    rigid = [np.linalg.inv(pose) @ visits[0][1] @ own[0] for _, pose in visits]

    def fit(numbers, matrices, target, place=lambda points: points):
        views = [View(images[n].moved(np.linalg.inv(matrices[n]))) for n in numbers]
        fields, seconds = peer_fields(name, views, target, domain)
        sizes = []
        for n, field in zip(numbers, fields, strict=True):
            growth = Transform(matrices[n], field).jacobian()
            regions = cohort.template.regions
            sizes.append(
                pd.Series({(r.name, r.side): growth(place(r.points)) @ r.mm3 for r in regions})
            )
        return sizes, seconds

    def in_first(points):
        return Transform(np.linalg.inv(own[0]))(to_first(points))

    within = [fit([0, n], rigid, None, in_first) for n in (1, 2)]
    between = [fit([n], own, reference) for n in range(3)]
    return {
        "within": [*(percent(*sizes) for sizes, _ in within), np.mean([s for _, s in within])],
        "between": [
            *(percent(between[0][0][0], sizes[0]) for sizes, _ in between[1:]),
            np.mean([s for _, s in between]),
        ],
    }


def peers(cohort, animals):
    print("Planted:", ", ".join(f"{key[0]} {cohort.truth(key, PLANTED):.1f}%" for key in PLANTED))
    # Compiled code is loaded before anything is timed.
    rodent_mri.fit_morphometry(cohort.visit(0, 0)[0])
    ours = {}
    for name in cohort.arguments.peers:
        draws = [
            compare(cohort, name, animal)
            if name in OURS
            else cohort.kept(
                f"{cohort.name}-{animal}-{name}", partial(compare, cohort, name, animal)
            )
            for animal in animals
        ]
        for design in ("within", "between"):
            null, planted, seconds = zip(*(draw[design] for draw in draws), strict=True)
            found = ", ".join(f"{np.mean([p[key] for p in planted]):.1f}%" for key in PLANTED)
            ratio = np.mean(seconds) / ours.setdefault(design, np.mean(seconds))
            print(
                f"{name:12} {design:8} found {found}; rescan error {rms(null):.2f}%; "
                f"{np.mean(seconds):.1f} CPU s, {ratio:.1f} times the first method's",
                flush=True,
            )


if __name__ == "__main__":
    parts = {"recovery": recovery, "slices": slices, "peers": peers}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", nargs="?", choices=parts, default="recovery")
    parser.add_argument("--anatomy", choices=IMAGES, default="schwarz")
    parser.add_argument("--template", choices=IMAGES, help="by default, the anatomy itself")
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--quick", action="store_true", help="one draw")
    parser.add_argument("--margin", type=float, default=0.75, help="mm that grow with a region")
    parser.add_argument("--method", choices=["elastic", "syn"], default="elastic")
    parser.add_argument(
        "--peers", nargs="+", choices=OURS | PEERS, default=["ours", "syn", "greedy", "greedy-fine"]
    )
    parser.add_argument("--cache", type=Path, help="keeps the scans and the peers' results")
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        folder = arguments.cache or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        draws = range(1 if arguments.quick else arguments.draws)
        parts[arguments.part](Cohort(arguments, folder), draws)

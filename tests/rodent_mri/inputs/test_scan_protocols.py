"""Telling scans that were acquired alike from those that were not."""

import json
import random

import nibabel as nib
import numpy as np
from scipy.spatial.transform import Rotation

from rodent_mri.inputs.bids import find_scans
from rodent_mri.inputs.protocols import ScanProtocol, group_protocols, scan_protocol


def written(root, axes, name="sub-1_T2w", **sidecar):
    folder, affine = root / "sub-1/anat", np.eye(4)
    folder.mkdir(parents=True)
    affine[:3, :3] = axes
    nib.save(nib.Nifti1Image(np.ones((80, 80, 20), np.int16), affine), folder / f"{name}.nii")
    (folder / f"{name}.json").write_text(json.dumps(sidecar))
    return find_scans(root)[0][0]


def test_voxels_are_true_and_along_the_animal_however_they_are_stored(tmp_path):
    coronal = np.array([[-1.2, 0, 0], [0, 0, 10], [0, 1.5, 0]])
    tilted = Rotation.from_euler("x", 12, degrees=True).as_matrix() @ coronal
    scan = written(tmp_path / "a", tilted, EchoTime=33, RepetitionTime=2.5, FlipAngle="n/a")
    assert str(scan_protocol(scan)) == "T2w, TR 2500 ms, TE 33 ms, 0.12 x 1 x 0.15 mm"
    mislabelled = written(tmp_path / "b", np.diag([0.12, 0.15, 1]), "sub-1_acq-rare_T2w")
    assert str(scan_protocol(mislabelled, "RIA")) == "T2w, acq-rare, 0.12 x 1 x 0.15 mm"


def test_small_or_unknown_differences_part_no_scans_and_order_does_not_matter():
    def protocol(slice_mm=0.2, **settings):
        return ScanProtocol("T2w", (0.2, slice_mm, 0.2), tuple(settings.items()))

    alike = [*[protocol(EchoTime=0.03)] * 2, protocol(0.21, EchoTime=0.031)]
    assert len(set(group_protocols([*alike, protocol()]))) == 1
    protocols = [*alike, protocol(), protocol(1.0, EchoTime=0.03), protocol(EchoTime=0.06)]
    names = dict(zip(protocols, group_protocols(protocols), strict=True))
    assert {names[each] for each in alike} == {"T2w, TE 30 ms, 0.2 x 0.2 x 0.2 mm"}
    assert len(set(names.values())) == 4  # With two echo times about, an unknown one is neither.
    for seed in range(10):
        random.Random(seed).shuffle(protocols)
        assert group_protocols(protocols) == [names[each] for each in protocols]
    assert len(set(group_protocols(protocols, tolerance=1))) == 1


def test_labels_part_scans_unless_both_have_an_echo_time():
    def protocol(label, **settings):
        return ScanProtocol("T2w", (0.2,) * 3, tuple(settings.items()), label)

    flash = protocol("flash", EchoTime=0.01)
    assert len(set(group_protocols([protocol("rare"), flash]))) == 2
    assert len(set(group_protocols([protocol("second", EchoTime=0.01), flash]))) == 1

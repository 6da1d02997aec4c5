"""What goes to tedana and what is done with its answer. It is optional, so a stand-in plays it."""

import sys
from pathlib import Path
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from atlases.volume import Volume
from rodent_mri.errors import ScanError
from rodent_mri.functional.echoes import IcaComponents, find_components

RANDOM = np.random.default_rng(0)
BRAIN = Volume(RANDOM.random((6, 7, 8)) > 0.5, np.eye(4))
COURSES = RANDOM.normal(size=(50, 3))


def test_rejected_signals_go_and_the_bold_that_correlates_with_them_stays():
    bold, artefact = COURSES[:, :1], COURSES[:, :1] + COURSES[:, 1:2]
    series = 2 * bold + 3 * artefact
    IcaComponents(bold, artefact).remove_from(series)
    assert series - series.mean() == pytest.approx(2 * (bold - bold.mean()))


@pytest.mark.parametrize("middle", ["accepted", "rejected"])
def test_tedana_gets_each_echo_in_place_and_its_verdicts_come_back(middle, monkeypatch, tmp_path):
    echoes = RANDOM.random((3, 50, BRAIN.data.sum()), np.float32)

    def workflow(paths, seconds, out_dir, **_):
        assert seconds == [0.005, 0.015, 0.025]
        assert np.array_equal([nib.load(p).get_fdata()[BRAIN.data].T for p in paths], echoes)
        names = ["ICA_00", "ICA_01", "ICA_02"]
        verdicts = {"Component": names, "classification": ["rejected", middle, "rejected"]}
        for name, table in (
            ("ICA_mixing", pd.DataFrame(COURSES, columns=names)),
            ("tedana_metrics", pd.DataFrame(verdicts)),
        ):
            table.to_csv(Path(out_dir, f"desc-{name}.tsv"), sep="\t", index=False)

    monkeypatch.setitem(sys.modules, "tedana.workflows", SimpleNamespace(tedana_workflow=workflow))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    arguments = (echoes, np.array([0.005, 0.015, 0.025]), BRAIN)
    if middle == "accepted":
        assert find_components(*arguments).rejected == pytest.approx(COURSES[:, [0, 2]])
    else:
        with pytest.raises(ScanError, match="no BOLD component"):
            find_components(*arguments)
    assert not list(tmp_path.iterdir())

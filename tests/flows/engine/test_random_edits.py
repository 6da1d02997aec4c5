"""After any edits and partial runs, a table equals a fresh study's or is marked out of date."""

import re
import shutil
from functools import partial
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

import flows
from flows.engine.record import RunIdentity
from flows.stages.run import run_study
from flows.study.decisions import record_decision
from flows.study.folder import open_study
from tests.flows.stages.fits.in_process import dispatch_here
from tests.flows.studies import add_table, session_table

run_here = partial(run_study, dispatch=dispatch_here)
STORED = Path(__file__).parents[1] / "format-1"
MODEL = """
from pathlib import Path
from behaviour.models.model import Model, Rule
from behaviour.models.parameters import ALPHA
from scaling import SCALE

KEPT = float(Path(__file__).with_name("kept.txt").read_text())

def learn(p, state, trial):
    state[trial.choice] += p.alpha * (SCALE * trial.reward - state[trial.choice])
    state[1 - trial.choice] *= KEPT

OWN = Model("own", Rule(learn, reads=("alpha",)), learning=(ALPHA,))
"""
ANALYSES = """
[imaging.morphometry]
sensitivity = false
[statistics]
keep_defaults = false
[[statistics.analyses]]
name = "sucrose"
table = "sucrose.csv"
formula = "group"
[[statistics.analyses]]
name = "size"
table = "volumes"
outcomes = ["caudate_putamen"]
formula = "1"
"""


def replace_in(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new), encoding="utf-8")


def add_scan(study):
    for old in (study.bids / "sub-007/ses-pre/anat").iterdir():
        new = Path(str(old).replace("sub-007", "sub-010"))
        new.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(old, new)


def shift_region(study):
    path = study.atlas / "regions/own_region.nii.gz"
    image = nib.load(path)
    shifted = np.roll(np.asanyarray(image.dataobj), 1, axis=1)
    nib.save(nib.Nifti1Image(shifted, image.affine, image.header), path)


EDITS = {
    "a session file": lambda s: add_table(s, "new.csv", session_table("008", "2026-03-05")),
    "the animals table": lambda s: replace_in(s.root / "animals.csv", "a,control\n009", "a,x\n009"),
    "an own table": lambda s: replace_in(s.root / "sucrose.csv", "0.9", "0.2"),
    "a setting": lambda s: replace_in(s.root / "study.toml", "grid = []", 'grid = ["timepoint"]'),
    "a session's exclusion": lambda s: record_decision(s, "exclude", "009_2026-03-02T1015", "ill"),
    "a scan's exclusion": lambda s: record_decision(s, "exclude", "sub-009_ses-pre_T2w", "moved"),
    "the atlas": shift_region,
    "a scan": add_scan,
    "a model's import": lambda s: replace_in(s.root / "scaling.py", "1.0", "0.5"),
    "a model's data": lambda s: replace_in(s.root / "kept.txt", "0.9", "0.1"),
}
PARTIAL_RUNS = [
    {"only": "behaviour"},
    {"only": "imaging"},
    {"only": "statistics"},
    {"only": ("behaviour", "statistics"), "identity": RunIdentity(quick=True)},
]


@pytest.fixture
def study(tmp_path):
    root = shutil.copytree(STORED, tmp_path / "study")
    files = {"own.py": MODEL, "scaling.py": "SCALE = 1.0\n", "kept.txt": "0.9"}
    files["sucrose.csv"] = "animal,preference\n007,0.9\n008,0.8\n009,0.5\n010,0.6\n"
    for name, text in files.items():
        (root / name).write_text(text)
    replace_in(root / "study.toml", '"ql3"', '"own.py:OWN"')
    replace_in(root / "study.toml", "[[statistics.analyses]]", ANALYSES + "[[statistics.analyses]]")
    return open_study(root)


def fresh_tables(study, folder):
    """The tables of a new study with the same files, in which nothing was ever computed."""
    shutil.copytree(
        study.root, folder, ignore=shutil.ignore_patterns(".state", "derivatives", "results")
    )
    run_here(folder)
    return published_tables(open_study(folder))


def published_tables(study):
    return {path.stem: pd.read_parquet(path) for path in study.results.glob("*.parquet")}


def is_same(one, other):
    try:
        pd.testing.assert_frame_equal(one, other, rtol=1e-6)
    except AssertionError:
        return False
    return True


def check_marks(study, fresh, client):
    status, published = flows.open_study(study.root).status(), published_tables(study)
    differing = {name for name in published if not is_same(published[name], fresh.get(name))}
    assert differing <= set(status.out_of_date_tables)
    assert published.keys() == fresh.keys() or not status.is_current
    page = client.get("/studies/s/downloads").text
    on_page = re.findall(r"<code>(\w+)</code> <span[^>]*>out of date", page)
    assert sorted(on_page) == sorted(status.out_of_date_tables)
    return differing


def test_a_published_table_is_fresh_or_marked(study, tmp_path, serve):
    random, client = np.random.default_rng(16), serve(study)("statistician")
    run_here(study.root)
    for number, edits in enumerate(np.array_split(random.permutation(list(EDITS)), 3)):
        for name in edits:
            EDITS[name](study)
        fresh = fresh_tables(study, tmp_path / f"fresh {number}")
        assert check_marks(study, fresh, client), f"{edits} changed nothing"
        for choice in random.permutation(len(PARTIAL_RUNS))[:2]:
            run_here(study.root, **PARTIAL_RUNS[choice])
            check_marks(study, fresh, client)
        run_here(study.root)
        assert flows.open_study(study.root).status().is_current
        assert not check_marks(study, fresh, client)

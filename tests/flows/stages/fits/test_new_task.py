"""A task is added by one module and one line."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from tests.flows.studies import make_study

# The tables are declared when `flows` is imported, so the task is added in a new process.
SCRIPT = """
import sys
sys.path.insert(0, {root!r})
from behaviour.tasks.registry import TASKS
from tests.flows.stages.fits.toy_task import GAMBLE

TASKS[GAMBLE.name] = GAMBLE

from flows.stages.run import run_study
from tests.flows.stages.fits.in_process import dispatch_here

problems = run_study(sys.argv[1], dispatch=dispatch_here).record.problems
sys.exit(str(problems) if problems else 0)
"""


def test_a_toy_task_goes_from_a_file_to_a_test_of_its_groups(tmp_path):
    rats, random = [f"R{number}" for number in range(8)], np.random.default_rng(0)
    animals = "animal,group\n" + "".join(f"{rat},{'ab'[n % 2]}\n" for n, rat in enumerate(rats))
    settings = 'workers = 1\n[design]\nfactors = ["group"]\n[statistics]\nplotted_outcomes = 1\n'
    study = make_study(tmp_path / "study", settings, animals)
    trials = pd.DataFrame({"animal": np.repeat(rats, 60), "task": "gamble", "stake": 2})
    is_risky = random.random(480) < np.repeat([0.2, 0.8] * 4, 60)
    trials["choice"], trials["reward"] = (
        np.where(is_risky, "risky", "safe"),
        random.integers(2, size=480),
    )
    trials.to_csv(study.inbox / "gambles.csv", index=False)
    script = tmp_path / "run.py"
    script.write_text(SCRIPT.format(root=str(Path(__file__).parents[4])))
    subprocess.run([sys.executable, script, study.root], check=True)

    tables = {path.stem: pd.read_parquet(path) for path in study.results.glob("*.parquet")}
    assert tables["measures"]["value"].tolist() == is_risky.reshape(8, 60).mean(axis=1).tolist()
    assert tables["stakes"]["stake"].tolist() == [120] * 8
    assert set(tables["parameters"].query("role == 'main'")["model"]) == {"gambler"}
    tests = tables["anova"].set_index(["analysis", "outcome"])["p.value"]
    assert tests["gamble-measures", "proportion_risky"] < 0.001
    assert ("gamble-parameters", "alpha") in tests

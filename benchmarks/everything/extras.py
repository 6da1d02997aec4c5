"""What a default study leaves out: diffusion and hierarchical fits, and the other tasks."""

import shutil

from benchmarks.everything.measure import command
from flows.demo.study import simulate_anhedonia

RATS_IN_A_LITTER = 4


def run(inputs):
    study, fit = inputs.folder / "anhedonia", ["fit", inputs.trials, "--model"]
    cases = {
        "fit ddm by map, one table": [*fit, "ddm", "--method", "map"],
        "fit rlddm by em, one table": [*fit, "rlddm", "--method", "em"],
        "timing, a learner for each rat": ["timing", "--learners", inputs.rats],
        "run, reward and value tasks": ["run", study],
        "fit ql4 by mcmc, one table": [*fit, "ql4", "--method", "mcmc"],
    }
    for name, arguments in cases.items():
        for _ in range(2 if inputs.is_small else 1):  # The first compiles what it needs.
            if study in arguments:
                shutil.rmtree(study, ignore_errors=True)
                simulate_anhedonia(study, seed=inputs.rats, litters=inputs.rats // RATS_IN_A_LITTER)
            cost = command(*arguments)
        yield name, cost

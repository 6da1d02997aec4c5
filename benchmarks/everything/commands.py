"""The commands that need no study. Each time includes starting Python."""

from benchmarks.everything.inputs import PROTOCOL
from benchmarks.everything.measure import command

FORMULA = "kappa ~ sex * maternal_separation * timepoint"


def run(inputs):
    files = [*inputs.files, "--protocol", PROTOCOL]
    trials = inputs.trials
    cases = {
        "--help": ["--help"],
        "inspect, one file": ["inspect", inputs.files[0]],
        "trials, a file for each session": ["trials", *files],
        "measures, a file for each session": ["measures", *files],
        "measures, one table": ["measures", trials],
        **{
            f"fit ql4 by {method}, one table": ["fit", trials, "--model", "ql4", "--method", method]
            for method in ("grid", "map", "em")
        },
        "simulate": [
            *("simulate", "--model", "ql3", "alpha=0.4", "beta=0.3", "kappa=0.5"),
            *("--animals", inputs.rats, "--sessions", 6),
        ],
        "lme": ["lme", inputs.outcomes, FORMULA],
        "power, 100 studies": [
            *("power", inputs.outcomes, FORMULA, "--term", "sex"),
            *("--animals", inputs.rats, "--simulations", 100),
        ],
    }
    for name, arguments in cases.items():
        if inputs.is_small:  # Compiles what it needs.
            command(*arguments)
        yield name, command(*arguments)

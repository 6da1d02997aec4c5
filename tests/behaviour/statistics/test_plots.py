"""The scatter plots beside a table of correlations."""

import numpy as np
import pandas as pd

from behaviour.statistics.correlations import correlate
from behaviour.statistics.plots import notable_pairs, plot_pairs


def test_kappas_strongest_pair_comes_first_with_each_animal_in_its_group():
    random, rats = np.random.default_rng(0), [f"r{number}" for number in range(12)]
    x = pd.DataFrame(random.normal(size=(12, 2)), index=rats, columns=["beta", "kappa"])
    y = pd.DataFrame({"a - b": x["beta"], "a - c": x["kappa"] + random.normal(0, 0.3, 12)})
    animals = pd.DataFrame({"sex": ["female"] * 5 + ["male"] * 7}, index=rats)
    pairs = notable_pairs(correlate(x, y))
    panel = plot_pairs(pairs, x, y[::-1], animals).axes[0]
    assert (panel.get_xlabel(), panel.get_ylabel()) == ("kappa", "a - c")
    females = panel.lines[0].get_xydata()
    assert np.array_equal(females, np.c_[x["kappa"], y["a - c"]][:5])

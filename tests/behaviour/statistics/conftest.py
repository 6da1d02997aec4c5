import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def rats():
    """Makes a balanced study: litters of four, treated by litter, tested before and after."""

    def make(n_animals=24, sessions=3, seed=0, litter_sd=1.0, response_sd=1.0):
        rng = np.random.default_rng(seed)
        animal = np.repeat(np.arange(n_animals), 2 * sessions)
        after = np.tile(np.repeat([0, 1], sessions), n_animals)
        y = rng.normal(size=len(animal))
        for sd, ids in ((litter_sd, animal // 4), (1.0, animal), (response_sd, 2 * animal + after)):
            y += rng.normal(0, sd, ids.max() + 1)[ids]
        return pd.DataFrame(
            {
                "litter": [f"L{a // 4}" for a in animal],
                "animal": [f"{a:03}" for a in animal],
                "sex": np.where(animal % 2, "male", "female"),
                "treatment": np.where(animal // 4 % 2, "separated", "control"),
                "stress": np.where(after, "after", "before"),
                "session": np.tile(np.arange(1, sessions + 1), 2 * n_animals),
                "y": y,
            }
        )

    return make

"""How a response depends on the trial before it (Kangas et al. 2024)."""

import numpy as np
import pandas as pd

from behaviour.models.reward import LABELS, RICH
from behaviour.tasks.reward.descriptions import EFFECTS
from behaviour.tasks.reward.responses import Responses, share

# What a correct response on the preceding trial earned.
OUTCOMES = ("rewarded", "unrewarded")
CELLS = ("preceding_outcome", "preceding_stimulus", "stimulus")
# Of the cells by (preceding stimulus, stimulus): rich-rich, rich-lean, lean-rich and lean-lean.
_WEIGHTS = {
    "overall": (0.25, 0.25, 0.25, 0.25),
    "by_preceding": (0.5, 0.5, -0.5, -0.5),
    "by_stimulus": (0.5, -0.5, 0.5, -0.5),
    "by_both": (1, -1, -1, 1),
    "after_rich": (0.5, 0.5, 0, 0),
    "after_lean": (0, 0, 0.5, 0.5),
}


def preceding_trial_table(trials: pd.DataFrame) -> pd.DataFrame:
    """The share of rich and of lean responses in each of the eight CELLS, over all of `trials`.

    Only a trial that comes straight after a correct response in the same session counts. `arcsine`
    is arcsin √p of the rich share, in radians; that of the lean share is π/2 less it.
    """
    responses = Responses.of(trials)
    now, before = slice(1, None), slice(None, -1)
    correct = (responses.choice == responses.stimulus) & (responses.choice >= 0)
    counted = responses.scored[now] & (np.diff(responses.session) == 0)
    counted &= np.diff(responses.trial) == 1
    counted &= correct[before] & ~np.isnan(responses.reward[before])
    cell = 4 * (responses.reward[before] == 0) + 2 * responses.stimulus[before]
    cell = (cell + responses.stimulus[now])[counted]
    n = np.bincount(cell, minlength=8)
    chosen = np.bincount(cell, responses.choice[now][counted] == RICH, 8)
    rich = share(chosen.astype(float), n.astype(float))
    cells = pd.MultiIndex.from_product([OUTCOMES, LABELS, LABELS], names=CELLS)
    return cells.to_frame(index=False).assign(
        n=n, proportion_rich=rich, proportion_lean=1 - rich, arcsine=np.arcsin(np.sqrt(rich))
    )


def preceding_effects(cells: pd.DataFrame) -> pd.DataFrame:
    """From one animal's `preceding_trial_table`, the EFFECTS after a reward and after none.

    With two levels of each repeated factor, every term of the mixed ANOVA is a test of one such
    contrast between animals. A contrast that involves an empty cell is missing.
    """
    arcsine = cells["arcsine"].to_numpy().reshape(len(OUTCOMES), 1, 4)
    weights = np.array([_WEIGHTS[name] for name in EFFECTS])
    values = np.where(weights != 0, arcsine * weights, 0).sum(axis=-1)
    return pd.DataFrame(
        {"preceding_outcome": OUTCOMES, **dict(zip(EFFECTS, values.T, strict=True))}
    )

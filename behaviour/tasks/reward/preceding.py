"""How a response depends on the trial before it (Kangas et al. 2024)."""

import numpy as np
import pandas as pd

from behaviour.definitions import Definition
from behaviour.models.reward import LABELS, RICH
from behaviour.tasks.common import share
from behaviour.tasks.record import TaskTable
from behaviour.tasks.reward.responses import Responses

# What a correct response on the preceding trial earned.
OUTCOMES = ("rewarded", "unrewarded")
CELLS = ("preceding_outcome", "preceding_stimulus", "stimulus")
# Each contrast, with its weights on the cells by (preceding stimulus, stimulus): rich-rich,
# rich-lean, lean-rich and lean-lean.
_CONTRASTS = {
    Definition("overall", "Overall", "The mean of the four cells."): (0.25, 0.25, 0.25, 0.25),
    Definition(
        "by_preceding", "By preceding stimulus", "After a rich trial, less after a lean one."
    ): (0.5, 0.5, -0.5, -0.5),
    Definition(
        "by_stimulus", "By stimulus", "With the rich stimulus shown, less with the lean one."
    ): (0.5, -0.5, 0.5, -0.5),
    Definition(
        "by_both",
        "By both stimuli",
        "The effect of the stimulus after a rich trial, less after a lean one.",
    ): (1, -1, -1, 1),
    Definition("after_rich", "After rich", "The mean after a rich trial."): (0.5, 0.5, 0, 0),
    Definition("after_lean", "After lean", "The mean after a lean trial."): (0, 0, 0.5, 0.5),
}
EFFECTS = tuple(each.name for each in _CONTRASTS)


def preceding_trial_table(trials: pd.DataFrame) -> pd.DataFrame:
    """The share of rich and of lean responses in each of the eight CELLS, over all of `trials`.

    Only a trial that comes straight after a correct response in the same session counts. `arcsine`
    is arcsin √p of the rich share, in radians; that of the lean share is π/2 less it.
    """
    responses = Responses.of(trials)
    now, before = slice(1, None), slice(None, -1)
    correct = (responses.choice == responses.stimulus) & responses.chose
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
    weights = np.array(list(_CONTRASTS.values()))
    values = np.where(weights != 0, arcsine * weights, 0).sum(axis=-1)
    return pd.DataFrame(
        {"preceding_outcome": OUTCOMES, **dict(zip(EFFECTS, values.T, strict=True))}
    )


# One session has too few trials in each cell, so the sessions are pooled as a fit's are.
def _cells_of_fit(
    _model: object, _estimates: object, trials: pd.DataFrame, *_: object
) -> pd.DataFrame:
    return preceding_trial_table(trials)


def _effects_of_fit(
    _model: object, _estimates: object, trials: pd.DataFrame, *_: object
) -> pd.DataFrame:
    return preceding_effects(preceding_trial_table(trials))


_OUTCOME = Definition(
    "preceding_outcome", "Preceding outcome", "`rewarded` or `unrewarded`.", type="string"
)
PRECEDING_TABLES = (
    TaskTable(
        "preceding_trial",
        "Responses in the reward task after a correct trial, over the sessions of each main fit.",
        "fit",
        _cells_of_fit,
        (
            _OUTCOME,
            Definition(
                "preceding_stimulus",
                "Preceding stimulus",
                "`rich` or `lean`, on the trial before.",
                type="string",
            ),
            Definition(
                "stimulus", "Stimulus", "`rich` or `lean`, on the trial itself.", type="string"
            ),
            Definition("n", "Responses", "The responses in the cell.", type="integer"),
            Definition(
                "proportion_rich", "Proportion rich", "The share that were rich; missing if n is 0."
            ),
            Definition("proportion_lean", "Proportion lean", "The share that were lean."),
            Definition(
                "arcsine", "Arcsine of proportion rich", "arcsin √proportion_rich.", "radians"
            ),
        ),
        key=CELLS,
    ),
    TaskTable(
        "preceding_effects",
        "Contrasts of `arcsine` in `preceding_trial`, on which its mixed ANOVA is run.",
        "fit",
        _effects_of_fit,
        (_OUTCOME, *_CONTRASTS),
        key=(_OUTCOME.name,),
    ),
)

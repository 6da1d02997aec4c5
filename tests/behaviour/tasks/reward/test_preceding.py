import math

import numpy as np
import pandas as pd
import pytest

from behaviour.statistics.model import fit_model
from behaviour.statistics.tidy import anova
from behaviour.tasks.reward.preceding import CELLS, preceding_effects, preceding_trial_table
from tests.behaviour.reference import reward_animals as plain


def filled(trials):
    table = preceding_trial_table(trials).set_index(list(CELLS))
    return {cell: (row.n, row.proportion_rich) for cell, row in table.iterrows() if row.n}


def test_only_trials_straight_after_a_correct_one_in_the_session_count(written):
    trials = written("RR+ LR RR+ LL RR L- RR+", "LL+ RL")
    assert filled(trials) == {
        ("rewarded", "rich", "lean"): (2, 0.5),
        ("rewarded", "lean", "rich"): (1, 0),
        ("unrewarded", "lean", "rich"): (1, 1),
    }
    assert preceding_trial_table(trials)["arcsine"].dropna().tolist() == pytest.approx(
        [math.pi / 4, 0, math.pi / 2]
    )


def test_trials_are_not_paired_across_one_that_was_left_out(written):
    trials = written("RR+ RR+ LL").assign(trial=[1, 2, 4])
    assert filled(trials) == {("rewarded", "rich", "rich"): (1, 1)}


def test_the_contrasts_give_the_f_tests_of_the_four_way_mixed_anova():
    rng, rows = np.random.default_rng(0), []
    for i in range(12):
        p = plain.draw_rat("prt-belief", rng, "reward_sensitivity", 2 * (i >= 7))
        cells = preceding_trial_table(plain.as_trials(plain.play_rat("prt-belief", p, rng)))
        rows.append(preceding_effects(cells).assign(group="LBN" if i >= 7 else "control"))
    table = pd.concat(rows, ignore_index=True).query("preceding_outcome == 'rewarded'")
    # R: aov(arcsine ~ group * preceding * stimulus * response
    #        + Error(animal / (preceding * stimulus * response))), the terms with group:response.
    from_r = {
        "overall": 9.38865072,
        "by_preceding": 1.35982076,
        "by_stimulus": 0.000493572938,
        "by_both": 0.19588395,
    }
    found = {
        name: anova(fit_model(table, f"{name} ~ group", df="kenward-roger"))["statistic"].item()
        for name in from_r
    }
    assert found == pytest.approx(from_r, rel=1e-6)


def test_an_empty_cell_removes_only_the_contrasts_that_need_it(written):
    effects = preceding_effects(preceding_trial_table(written("RR+ RR+ LR"))).iloc[0]
    assert effects.dropna().to_dict() == {
        "preceding_outcome": "rewarded",
        "after_rich": math.pi / 2,
    }

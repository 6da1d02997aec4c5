"""The records of the two value tasks."""

from typing import get_args

from behaviour.models import choice_value, pavlovian
from behaviour.tasks.record import Task, TrialColumn
from behaviour.tasks.value import account, measures, quality, tables
from behaviour.tasks.value.simulation import simulate_like, simulate_sessions

PAVLOVIAN = Task(
    name="pavlovian",
    title="Pavlovian value learning",
    choices=pavlovian.LAYOUT.choices,
    trial_columns=(
        *("trial", "source_trial", "forced", "stimulus", "offered"),
        *("choice", "reward", "response_time"),
    ),
    own_columns=(
        TrialColumn("stimulus", "text", "The stimulus shown."),
        TrialColumn(
            "offered",
            "number",
            "The probability offered against the stimulus; missing if it was only watched.",
            bounds=(0, 1),
        ),
    ),
    watched="offered",
    choices_rewarded=False,
    settings=quality.PavlovianSettings,
    measures=measures.pavlovian_measures,
    tested_measures=("proportion_correct", "psychometric_slope", "psychometric_offset"),
    quality_flags=quality.pavlovian_flags,
    flags=get_args(quality.PavlovianFlag),
    models=tuple(each.name for each in pavlovian.MODELS),
    main_model=pavlovian.LEAKY.name,
    main_method="em",
    also_fitted=(),
    baseline=pavlovian.BASELINE.name,
    compares_priors=True,
    simulate=simulate_sessions,
    tables=tables.pavlovian_tables,
    fit_tables=tables.fit_tables,
    describe=account.describe_pavlovian,
    simulate_like=simulate_like,
    checked_measures={
        "proportion_stimulus": "Stimulus chosen",
        "proportion_correct_stimulus": "Correct, stimulus better",
        "proportion_correct_offer": "Correct, offer better",
    },
)

CHOICE_VALUE = Task(
    name="choice-value",
    title="Free and forced choices",
    choices=choice_value.LAYOUT.choices,
    trial_columns=("trial", "source_trial", "forced", "choice", "reward", "response_time"),
    own_columns=(TrialColumn("forced", "flag", "1 if the choice was made for the animal."),),
    settings=quality.ValueSettings,
    measures=measures.choice_value_measures,
    tested_measures=("proportion_correct",),
    quality_flags=quality.choice_value_flags,
    flags=get_args(quality.ChoiceValueFlag),
    # The same two options come back in each session, so what was learned of them may be kept.
    models=tuple(each.name + "+carry" * bool(each.learning) for each in choice_value.MODELS),
    main_model=f"{choice_value.TWO_RATES.name}+carry",
    main_method="em",
    also_fitted=(),
    baseline=choice_value.BASELINE.name,
    compares_priors=True,
    simulate=simulate_sessions,
    fit_tables=tables.fit_tables,
    describe=account.describe_choice_value,
    simulate_like=simulate_like,
    checked_measures={
        "proportion_correct": "Proportion correct",
        "win_stay_free": "Win-stay, after a free choice",
        "win_stay_forced": "Win-stay, after a forced choice",
    },
)

"""The records of the two value tasks."""

from behaviour.fitting.replay import Replay
from behaviour.models import choice_value, pavlovian
from behaviour.tasks.record import Task, TaskModels, TrialColumn
from behaviour.tasks.value import measures, quality, report, tables
from behaviour.tasks.value.simulation import simulate_like, simulate_sessions

PAVLOVIAN = Task(
    name="pavlovian",
    title="Pavlovian value learning",
    models=TaskModels(
        tuple(each.name for each in pavlovian.MODELS),
        pavlovian.LEAKY.name,
        pavlovian.BASELINE.name,
        method="em",
        compares_priors=True,
    ),
    measures=measures.pavlovian_measures,
    measure_definitions=measures.PAVLOVIAN_MEASURES,
    quality_flags=quality.pavlovian_flags,
    flag_definitions=quality.PAVLOVIAN_FLAGS,
    own_columns=(
        TrialColumn("stimulus", "text", "In the Pavlovian task, the stimulus's name."),
        TrialColumn(
            "offered",
            "number",
            "The probability offered against the stimulus; missing if it was only watched.",
            bounds=(0, 1),
            role="watched",
        ),
    ),
    settings=quality.PavlovianSettings,
    tested_measures=("proportion_correct", "psychometric_slope", "psychometric_offset"),
    simulate=simulate_sessions,
    replay=Replay(
        simulate_like,
        measures.pavlovian_measures,
        compared=("proportion_stimulus", "proportion_correct_stimulus", "proportion_correct_offer"),
    ),
    own_tables=(tables.PSYCHOMETRIC_CURVES, tables.LEARNED_VALUES),
    describe=report.describe_pavlovian,
)

CHOICE_VALUE = Task(
    name="choice-value",
    title="Free and forced choices",
    # The same two options come back in each session, so what was learned of them may be kept.
    models=TaskModels(
        tuple(f"{each.name}+carry" if each.learning else each.name for each in choice_value.MODELS),
        f"{choice_value.TWO_RATES.name}+carry",
        choice_value.BASELINE.name,
        method="em",
        compares_priors=True,
    ),
    measures=measures.choice_value_measures,
    measure_definitions=measures.CHOICE_VALUE_MEASURES,
    quality_flags=quality.choice_value_flags,
    flag_definitions=quality.CHOICE_VALUE_FLAGS,
    own_columns=(TrialColumn("forced", "flag", "1 if the choice was made for the animal."),),
    settings=quality.ValueSettings,
    tested_measures=("proportion_correct",),
    simulate=simulate_sessions,
    replay=Replay(
        simulate_like,
        measures.choice_value_measures,
        compared=("proportion_correct", "win_stay_free", "win_stay_forced"),
    ),
    own_tables=(tables.LEARNED_VALUES,),
    describe=report.describe_choice_value,
)

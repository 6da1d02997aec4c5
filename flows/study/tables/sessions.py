"""The tables of animals, sessions, trials and conventional measures."""

from flows.study.tables.schema import ANIMAL, SESSION, SESSION_ID, TASK, TIMEPOINT, Column, Table
from flows.study.tables.tasks import TASK_COLUMNS

OF_A_SESSION = (ANIMAL, TASK, TIMEPOINT, SESSION)
REASON_CODE = Column("reason_code", "string", "The kind of reason, such as `no_choices`.")

TABLES = (
    Table(
        "animals",
        "A row per animal, from animals.csv.",
        key=("animal",),
        columns=(
            Column("animal", "string", "The animal's ID. It is text: 007 is not 7."),
            Column("sex", "string", "`female` or `male`.", optional=True),
            Column("litter", "string", "Animals of one litter share this label.", optional=True),
            Column("cohort", "string", "Animals run together share this label.", optional=True),
            Column("birth_date", "date", "The date of birth.", optional=True),
        ),
        own_columns="A group or covariate of the animal, from animals.csv.",
    ),
    Table(
        "timepoints",
        "A row per time point in study.toml, in order.",
        key=("timepoint",),
        columns=(TIMEPOINT,),
        own_columns="A factor of the time point, from study.toml.",
    ),
    Table(
        "files",
        "A row per session file in raw/.",
        key=("file",),
        columns=(
            Column("file", "string", "Its path in the study folder."),
            Column(
                "status", "string", "`ok`, `failed`, `withdrawn`, or `replaced` by a whole copy."
            ),
            Column("reason", "string", "Why the status is not `ok`."),
            REASON_CODE,
            Column("sessions", "integer", "The sessions that it holds."),
            Column("copies", "integer", "Those of them that are counted from another file."),
            Column("unused_columns", "string", "Its columns that nothing read, joined by `; `."),
            Column("notes", "string", "What else in it was left out, or taken as missing."),
        ),
    ),
    Table(
        "sessions",
        "A row per session that was found, whether it is analysed or not.",
        key=("session_id",),
        columns=(
            SESSION_ID,
            *OF_A_SESSION,
            Column("started", "datetime", "When it began, by the box's clock."),
            Column("file", "string", "The file in the study folder that it was read from."),
            Column("file_place", "string", "Where it lies in that file, and its box.", True),
            Column("program", "string", "The box's program or schedule."),
            Column("protocol", "string", "The protocol that decoded it."),
            Column("trials", "integer", "Its trials, omitted ones included."),
            Column("choices", "integer", "Its trials with a choice."),
            Column(
                "status",
                "string",
                "`ok` and `flagged` are analysed. `excluded`, `false_start`, `other_program`, "
                "`conflict`, `unknown_animal` and `failed` are not.",
            ),
            Column("reason", "string", "Why the status is not `ok`."),
            REASON_CODE,
            Column("flags", "string", "Its quality flags, separated by spaces."),
            Column(
                "order_known",
                "boolean",
                "False if no date, number or file gives the order of the animal's sessions in "
                "this time point. `session` then only tells them apart.",
            ),
            Column(
                "timepoint_order_known",
                "boolean",
                "False if nothing gives the order of the animal's time points.",
            ),
        ),
        own_columns="A factor of the session, from its protocol or the study's factor table.",
    ),
    Table(
        "session_decisions",
        "A row per decision about a session, and session that it now holds for.",
        key=("line", "session_id"),
        columns=(
            Column("line", "integer", "Its line in decisions.csv."),
            Column("action", "string", "`exclude`, `include`, `rename`, `confirm` or `unclear`."),
            Column("target", "string", "The ID that the session had then."),
            Column(
                "session_id",
                "string",
                "The ID that it has now. Missing if its file is withdrawn or replaced, and no "
                "other file has the same session.",
            ),
        ),
    ),
    Table(
        "missing_sessions",
        "A row per session that most comparable animals have and this one lacks.",
        key=("animal", "task", "timepoint", "expected"),
        columns=(
            ANIMAL,
            TASK,
            TIMEPOINT,
            Column("expected", "string", "The date or label of the session that is missing."),
        ),
        refers_to=("animals",),
    ),
    Table(
        "trials",
        "A row per trial of the analysed sessions.",
        key=("session_id", "trial"),
        columns=(
            SESSION_ID,
            *OF_A_SESSION,
            Column("trial", "integer", "The trial's number in the session, from 1."),
            Column("source_trial", "number", "The number that its file gives the trial.", True),
            Column(
                "choice",
                "string",
                "`left` or `right`, or another task's labels, such as `rich` and `lean`. Missing "
                "for an omission, and for a trial that is only watched.",
            ),
            Column("reward", "integer", "1 if rewarded, else 0; missing if no outcome was shown."),
            Column("correct", "integer", "1 for the better or instructed choice, 0 for the other."),
            Column("correct_side", "string", "The better side, in reversal learning."),
            Column("block", "integer", "From 1. In reversal learning, it rises at each reversal."),
            Column("response_time", "number", "Time to choose, in seconds."),
            Column("initiation_time", "number", "Time to start the trial, in seconds.", True),
            Column("collection_time", "number", "Time to collect the reward, in seconds.", True),
            Column("correction", "integer", "1 for a correction trial.", optional=True),
            Column("reversal", "integer", "1 on the trial that completes a block.", optional=True),
            *TASK_COLUMNS,
            Column("left_stimulus", "string", "The stimulus on the left, if they move.", True),
            Column("right_stimulus", "string", "The stimulus on the right.", optional=True),
            Column("chosen_stimulus", "string", "The one of them that was chosen.", True),
            Column(
                "forced",
                "integer",
                "1 if only one option was open. A model learns from it, but it is no choice.",
                optional=True,
            ),
            Column(
                "included",
                "boolean",
                "False past `sessions.up_to_reversal`, or outside the task's limits of time.",
            ),
        ),
        refers_to=("sessions", "animals"),
    ),
    Table(
        "measures",
        "A row per conventional measure of a session, or of one of its blocks.",
        key=("session_id", "block", "measure"),
        columns=(
            SESSION_ID,
            *OF_A_SESSION,
            Column("block", "integer", "The block; missing for the whole session."),
            Column("measure", "string", "What was measured."),
            Column("value", "number", "Its value, over the included trials."),
        ),
        refers_to=("sessions", "animals"),
    ),
)

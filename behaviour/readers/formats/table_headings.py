"""The headings that suggest what a trial table's column is, when no protocol names it.

Each pattern is matched whole, once `name_key` has taken out case, spaces and punctuation.
"""

from behaviour.names import ANIMAL_HEADINGS, name_key

_NUMBER = "(id|no|nr|nb|n|num|number|index|idx|ind|count|counter)"
_KIND = "(test|testing|training|task|exp|experiment|recording|study)"
SESSION = (
    f"(n|nr|num|i|{_KIND})?(session|sess|ses|day|visit|week){{1,2}}"
    f"({_NUMBER}|name|label|uu?id|code|key|order|(of|in|within)({_KIND}|phase|stage|block|week|day))?"
)
# A visit may be to the lab, or to a port or a corner on each trial.
VISIT = f"[ni]?visit{_NUMBER}?"
# These are likely to name a session, as `reversal_day` does, unlike `errors_in_session`.
SESSION_LIKE = f"(.*(?<!of)(?<!in)(?<!per)(?<!this)(?<!s)(session|day)s?|eid|pnd){_NUMBER}?"
# These may as well name a part of one, as `session_half` does.
SESSION_OR_PART = f".*(sess|day|date).*|(recording|experiment|test){_NUMBER}?"
# A cell, as it is written, that begins with a date.
DATE_CELL = r"\d{4}-\d\d-\d\d|\d\d?[./-]\d\d?[./-]\d{2,4}\b"
DATE = rf"({_KIND}|run|session|start|schedulerun)?date(time)?|date(of)?({_KIND}|session|tested|run)"
ANIMAL = "|".join(name_key(heading) for heading in ANIMAL_HEADINGS if heading != "id")
# These often name the parts of a session, so they split it only if its trial numbers start again.
PART = f"(run|block|phase|stage){_NUMBER}?"
# These cannot change in mid-session, though a trial's own condition may go by the same name.
CONSTANT = (
    f"(run|cohort|group|squad|batch|box|sex|dose|drug|treatment|injection|file|timepoint|time)"
    f"({_NUMBER}|name)?"
)
TRIAL = f"[ni]?trial{_NUMBER}?"
# These may as well be a running total, which stands still on some trials.
TRIAL_LIKE = (
    f"(current|this|cum|cumulative|total|overall)?(trial|trl)s?({_NUMBER}|order|seq|thisn)?"
    f"|(trial|trl)s?{_NUMBER}?(in|within|of)(session|sess|day)|(session|sess)trial{_NUMBER}?"
)
FORCED = (
    "(is|was)?(forced|forcedchoice|forcechoice|forcetrial)(trial)?s?"
    "(left|right|l|r|side|lever|port|flag|yn|yesno|1yes|10|01)?"
)
FREE = "(is|was)?free(choice)?(trial)?s?"
TRIAL_TYPE = (
    "(trial|choice)?(type|kind|mode|class|category|condition|forced(or)?free|free(or)?forced)"
)
# The same for the cells of such a column. A `condition` of "forced swim" is not a forced trial.
_SIDE = "(left|right|l|r)?"
FORCED_CELL = f"{_SIDE}forced?(choice)?(trial)?s?{_SIDE}"
OPPOSITE_OF_FREE = f"force.*|{_SIDE}(instructed|guided){_SIDE}"
# The other headings of a plain table's flags, with the case that a 1 in them means.
FLAGS = (
    ("correction", "(is)?correction(trial)?", "yes"),
    ("omitted", "(is)?(omitted|omission)", "yes"),
    ("included", "(is)?included?", "yes"),
    ("included", "(is)?excluded?", "no"),
)

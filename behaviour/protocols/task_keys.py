"""Which keys of [trials] each task takes, and which it cannot do without."""

from typing import TYPE_CHECKING

from behaviour.tasks.record import Task

if TYPE_CHECKING:
    from behaviour.protocols.schema import Protocol

RICH = "rich"
STIMULI = ("left_stimulus", "right_stimulus", "chosen_stimulus")
# The keys of [trials] that speak of sides and reversals.
_SIDE_KEYS = ("correct_side", "first_side", "reversal", "correct_stimulus", *STIMULI)


def own_keys(task: Task) -> dict[str, str]:
    """The keys that a task adds to [trials], or reads in its own way, with their kinds."""
    if task.has_reversals:
        return {}
    named = ["choice", *[RICH] * (RICH in task.choices)]
    return dict.fromkeys(named, "text") | {each.name: each.kind for each in task.own_columns}


def check_sides(protocol: "Protocol") -> None:
    trials = protocol.trials
    if trials.block_trials:
        raise ValueError("`block_trials` does not apply here: blocks end at reversals")
    if trials.first_side and protocol.reversal is None and trials.block is None:
        raise ValueError("`first_side` needs a [reversal] rule or a `block` column")
    placed = trials.left_stimulus or trials.right_stimulus
    if trials.has_stimuli and not (placed or (trials.choice and trials.chosen_stimulus)):
        raise ValueError("[trials] needs `left_stimulus`, or `chosen_stimulus` with `choice`")
    if trials.has_stimuli and trials.first_side:
        raise ValueError("stimuli change sides, so give `correct_stimulus` and not `first_side`")
    better = trials.correct_side or trials.first_side or trials.correct_stimulus
    if not (trials.choice or trials.chosen_stimulus or (trials.correct and better)):
        raise ValueError("[trials] needs `choice`, or `correct` with `correct_side`")


def check_own_keys(protocol: "Protocol", task: Task) -> None:
    trials, own = protocol.trials, protocol.trials.own
    foreign = [key for key in _SIDE_KEYS if getattr(trials, key)]
    foreign += [key for key in ("reversal", "reversals_between_sessions") if getattr(protocol, key)]
    if foreign or "reversals" in protocol.totals:
        raise ValueError(f"`{[*foreign, 'reversals'][0]}` does not apply to the {task.name} task")
    for column in task.own_columns:
        if column.required and column.name not in getattr(own, column.kind):
            raise ValueError(f"the {task.name} task needs `{column.name}` in [trials]")
    if not ("choice" in own.text or (trials.correct and task.instructed_by)):
        raise ValueError("[trials] needs `choice`" + " or `correct`" * bool(task.instructed_by))
    if not trials.reward:
        raise ValueError(f"the {task.name} task needs `reward` in [trials]")
    if trials.block and trials.block_trials:
        raise ValueError("give `block` or `block_trials`, not both")
    # With `rich`, the two alternatives go by the lab's own names, the same in every key.
    named = {key: set(own.text[key].cases) for key in (RICH, "choice", task.instructed_by or "")
             if key in own.text and own.text[key].cases}  # fmt: skip
    wanted = next(iter(named.values()), set()) if RICH in own.text else set(task.choices)
    for key, cases in named.items():
        if cases != wanted or len(cases) != 2:
            names = " and ".join(sorted(wanted)) if len(wanted) == 2 else "two names"
            raise ValueError(f"`{key}` needs codes for {names}, but has {', '.join(sorted(cases))}")

"""A protocol to begin from, with what the file holds listed at its foot."""

import json
from collections.abc import Iterator

import pandas as pd

from behaviour.protocols.plain import plain_columns
from behaviour.protocols.schema import BLANK
from behaviour.protocols.task_keys import RICH
from behaviour.tasks.record import DEFAULT_TASK, Task, get_task

_LAYOUTS = {
    "medpc": f"""[medpc]
encoding = "time.code" # or "code+time", "parallel", "records", "blocks"
array = "{BLANK}"
# length = "{BLANK}" # the variable that counts the values in use
tick_s = 1 # seconds in one unit of time

[events]
start = "{BLANK}" # the code that opens a trial
""",
    "abet-events": f"""[events]
start = "{BLANK}" # the event that opens a trial
# end = "{BLANK}" # the event that closes it
""",
    "abet-report": f"""[report]
trials = "{BLANK}" # the series with 1 for each correct trial and 0 for each incorrect one
""",
}
_BY_COLUMN = {
    "choice": f'{{ column = "{BLANK}", left = 1, right = 2 }}',
    "reward": f'{{ column = "{BLANK}", yes = 1, no = 0 }}',
    "correct": f'{{ column = "{BLANK}", yes = 1, no = 0 }}',
    "correct_side": f'{{ column = "{BLANK}", left = 1, right = 2 }}',
    "omitted": f'{{ column = "{BLANK}", yes = 2 }}',
    "response_time": f'{{ column = "{BLANK}", unit = "s" }}',
}
_BY_EVENT = {
    "choice": f'{{ left = "{BLANK}", right = "{BLANK}" }}',
    "reward": f'{{ yes = "{BLANK}" }}',
    "correct": f'{{ yes = "{BLANK}", no = "{BLANK}" }}',
    "omitted": f'{{ yes = "{BLANK}" }}',
    "response_time": f'{{ start = "{BLANK}", end = "{BLANK}" }}',
}


def starter_protocol(
    container: str,
    program: str,
    has_animal: bool,
    details: pd.DataFrame,
    task_name: str = DEFAULT_TASK,
) -> str:
    """TOML with "?" wherever a name must be filled in. `details` is from `list_details`."""
    task = get_task(task_name)
    names = details.loc[details["kind"] == "column", "name"].tolist()
    found = plain_columns(names) if container == "table" else {}
    lines = [
        f'# Replace each "{BLANK}" with a name from the list below, and check the codes.',
        f"task = {_quoted(task.name)}",
        f"format = {_quoted(container)}",
    ]
    if program:
        lines.append(f"programs = [{_quoted(program)}] # * stands for any text")
    headless = container == "table" and names == [str(n + 1) for n in range(len(names))]
    if headless:
        lines.append(f"columns = {json.dumps(names)} # the file has no header: name its columns")
    lines += ["", *_session(container, has_animal, headless, found)]
    if container in _LAYOUTS:
        lines.append(_LAYOUTS[container])
    if task.has_reversals:
        lines += [
            *_trials(container, found),
            "",
            "# [reversal]",
            "# correct = 8",
            "# window = 8",
            "",
        ]
    else:
        lines += [*_own_trials(container, task), ""]
    total = "Pellet Count" if container == "klimbic" else BLANK
    lines += ["# [totals] # the file's own counts, to check the trials against"]
    lines += [f"# rewards = {_quoted(total)}", "", "# What the file holds:"]
    for row in details.to_dict("records"):
        place = "" if pd.isna(row["position"]) else f" {row['position']}"
        count = "" if row["kind"] == "field" else f" ({row['count']})"
        line = f"#   {row['kind']}{place} {_quoted(row['name'])}{count}: {row['values']}"
        lines.append("".join(c if c.isprintable() else " " for c in line))
    return "\n".join(lines) + "\n"


def _session(
    container: str, has_animal: bool, headless: bool, found: dict[str, str]
) -> Iterator[str]:
    if container != "table" and has_animal:
        return
    yield "[session]"
    if container != "table" or headless:
        yield 'animal_in_file_name = ".+" # a regular expression for the ID in the name of the file'
    else:
        yield f"animal = {_quoted(found.get('animal', BLANK))}"
        yield from (f"{k} = {_quoted(found[k])}" for k in ("date", "timepoint") if k in found)
        keys = ", ".join(_quoted(found[k]) for k in ("phase", "day", "session") if k in found)
        yield f"keys = [{keys}] # the columns that tell an animal's sessions apart"
    yield ""


def _trials(container: str, found: dict[str, str]) -> Iterator[str]:
    yield "[trials] # give `choice`, or else `correct` with `correct_side`"
    keys = dict(_BY_EVENT if container in ("medpc", "abet-events") else _BY_COLUMN)
    if container == "klimbic":
        keys["response_time"] = _BY_EVENT["response_time"]
    for key, template in keys.items():
        line = f"{key} = {template.replace(_quoted(BLANK), _quoted(found.get(key, BLANK)))}"
        yield line if key in ("choice", "reward") or key in found else f"# {line}"
    if "trial" in found:
        yield f"trial = {_quoted(found['trial'])}"


def _own_trials(container: str, task: Task) -> Iterator[str]:
    by_event = container in ("medpc", "abet-events")
    usual = _BY_EVENT if by_event else _BY_COLUMN

    def coded(first: str, second: str) -> str:
        if by_event:
            return f'{{ {first} = "{BLANK}", {second} = "{BLANK}" }}'
        return f'{{ column = "{BLANK}", {first} = 1, {second} = 2 }}'

    yield "[trials]"
    # Which of the two is rich usually differs between animals, so they go by names of their own.
    names = ("a", "b") if RICH in task.choices else task.choices
    for column in task.own_columns:
        how = usual["omitted"].replace("2", "1") if column.kind == "flag" else _quoted(BLANK)
        how = coded(*names) if column.name == task.instructed_by else how
        yield f"{'' if column.required else '# '}{column.name} = {how} # {column.description}"
    if RICH in task.choices:
        how = f'{{ column = "{BLANK}", a = ["R01", "R03"], b = ["R02"] }}'
        yield f"{RICH} = {how} # which is rich: by the animal's ID, the program or any other field"
    if task.instructed_by:
        yield f"correct = {usual['correct']}"
    yield f"{'# ' if task.instructed_by else ''}choice = {coded(*names)}"
    yield f"reward = {usual['reward']}"
    yield from (f"# {key} = {usual[key]}" for key in ("omitted", "response_time"))


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)

"""A protocol to begin from, with what the file holds listed at its foot."""

import json
from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from behaviour.protocols.plain import plain_columns
from behaviour.protocols.schema import BLANK, RICH
from behaviour.tasks.record import Task

# How each key is usually given, in a file of columns and in a file of events.
KEYS_BY_COLUMN = {
    "choice": f'{{ column = "{BLANK}", left = 1, right = 2 }}',
    "reward": f'{{ column = "{BLANK}", yes = 1, no = 0 }}',
    "correct": f'{{ column = "{BLANK}", yes = 1, no = 0 }}',
    "correct_side": f'{{ column = "{BLANK}", left = 1, right = 2 }}',
    "omitted": f'{{ column = "{BLANK}", yes = 2 }}',
    "forced": f'{{ column = "{BLANK}", yes = 1, no = 0 }}',
    "response_time": f'{{ column = "{BLANK}", unit = "s" }}',
    "totals": f'"{BLANK}"',
}
KEYS_BY_EVENT = {
    "choice": f'{{ left = "{BLANK}", right = "{BLANK}" }}',
    "reward": f'{{ yes = "{BLANK}" }}',
    "correct": f'{{ yes = "{BLANK}", no = "{BLANK}" }}',
    "correct_side": f'{{ left = "{BLANK}", right = "{BLANK}" }}',
    "omitted": f'{{ yes = "{BLANK}" }}',
    "forced": f'{{ yes = "{BLANK}" }}',
    "response_time": f'{{ start = "{BLANK}", end = "{BLANK}" }}',
}
_ANIMAL_IN_NAME = 'animal_in_file_name = ".+" # a regular expression for the ID in the file name'


def starter_protocol(
    format_name: str,
    task: Task,
    details: pd.DataFrame,
    *,
    program: str,
    has_animal: bool,
    sections: str,
    keys: Mapping[str, str],
) -> str:
    """TOML with "?" wherever a name must be filled in.

    `details` lists what one session holds. `sections` is the TOML of the format's own sections,
    and `keys` holds the format's forms of those keys in `KEYS_BY_COLUMN` that differ.
    """
    keys = KEYS_BY_COLUMN | dict(keys)
    lines = [
        f'# Replace each "{BLANK}" with a name from the list below, and check the codes.',
        f"task = {_quoted(task.name)}",
        f"format = {_quoted(format_name)}",
    ]
    if program:
        lines.append(f"programs = [{_quoted(program)}] # * stands for any text")
    found: dict[str, str] = {}
    if format_name == "table":
        names = details.loc[details["kind"] == "column", "name"].tolist()
        found = plain_columns(names)
        lines += _table_session(names, found)
    elif not has_animal:
        lines += ["", "[session]", _ANIMAL_IN_NAME]
    lines.append("")
    if sections:
        lines.append(sections)
    lines += _reversal_trials(keys, found) if task.has_reversals else _own_trials(keys, task)
    lines += ["", "# [totals] # the file's own counts, to check the trials against"]
    lines += [f"# rewards = {keys['totals']}", "", "# What the file holds:"]
    for row in details.to_dict("records"):
        place = "" if pd.isna(row["position"]) else f" {row['position']}"
        count = "" if row["kind"] == "field" else f" ({row['count']})"
        line = f"#   {row['kind']}{place} {_quoted(row['name'])}{count}: {row['values']}"
        lines.append("".join(c if c.isprintable() else " " for c in line))
    return "\n".join(lines) + "\n"


def _table_session(names: Sequence[str], found: Mapping[str, str]) -> Iterator[str]:
    if names == [str(n + 1) for n in range(len(names))]:
        yield f"columns = {json.dumps(names)} # the file has no header: name its columns"
        yield from ("", "[session]", _ANIMAL_IN_NAME)
        return
    yield from ("", "[session]", f"animal = {_quoted(found.get('animal', BLANK))}")
    yield from (f"{k} = {_quoted(found[k])}" for k in ("date", "timepoint") if k in found)
    keys = ", ".join(_quoted(found[k]) for k in ("phase", "day", "session") if k in found)
    yield f"keys = [{keys}] # the columns that tell an animal's sessions apart"


def _reversal_trials(keys: Mapping[str, str], found: Mapping[str, str]) -> Iterator[str]:
    yield "[trials] # give `choice`, or else `correct` with `correct_side`"
    for key, form in keys.items():
        if key != "totals":
            line = f"{key} = {form.replace(_quoted(BLANK), _quoted(found.get(key, BLANK)))}"
            yield line if key in ("choice", "reward") or key in found else f"# {line}"
    if "trial" in found:
        yield f"trial = {_quoted(found['trial'])}"
    yield from ("", "# [reversal]", "# correct = 8", "# window = 8")


def _own_trials(keys: Mapping[str, str], task: Task) -> Iterator[str]:
    yield "[trials]"
    # Which of the two is rich usually differs between animals, so they go by names of their own.
    first, second = ("a", "b") if RICH in task.choices else task.choices
    coded = keys["choice"].replace("left =", f"{first} =").replace("right =", f"{second} =")
    for column in task.own_columns:
        form = keys["forced"] if column.kind == "flag" else _quoted(BLANK)
        if column.name == task.instructed_by:
            form = coded
        yield f"{'' if column.required else '# '}{column.name} = {form} # {column.description}"
    if RICH in task.choices:
        form = f'{{ column = "{BLANK}", a = ["R01", "R03"], b = ["R02"] }}'
        yield f"{RICH} = {form} # which is rich: by the animal's ID, the program or any other field"
    if task.instructed_by:
        yield f"correct = {keys['correct']}"
    yield f"{'# ' if task.instructed_by else ''}choice = {coded}"
    yield f"reward = {keys['reward']}"
    yield from (f"# {key} = {keys[key]}" for key in ("omitted", "response_time"))


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)

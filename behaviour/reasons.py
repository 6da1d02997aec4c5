"""Why a file, a session or a decision came to what it did: a code, its fields, and its sentences.

Code decides by `Reason.code` and never by a sentence. Each code has two sentences: a full one for
the scientist, and a blind one for a technician, who must not learn any animal's group or dose.
A dose can hide in a file's name, a session's ID, a heading or a cell, so a blind sentence may use
only `SAFE_FIELDS`.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

# The columns in which a table of sessions or files holds a reason.
REASON_COLUMNS = ("reason_code", "reason", "blind_reason")
SAFE_FIELDS = frozenset({"line", "column", "limit", "count", "findings", "who", "system_error"})
MOST_COLUMNS_NAMED = 40

_ASK = "Tell the scientist, whose report has the details."
_ORDER = (
    "Give them dates or numbers, in a column or in the files' names, or list them in order in "
    "one file."
)
_COPY_AGAIN = "Copy it again from the computer that wrote it."


class Wording(NamedTuple):
    """A code's two sentences, as templates for `str.format`. Their fields are the code's."""

    full: str
    blind: str
    status: str = "failed"  # of a session that has this reason


def _fault(blind: str) -> Wording:
    """A reader's fault. The reader, which knows the format, words the full sentence."""
    return Wording("{detail}", blind)


def _same(sentence: str, status: str = "failed") -> Wording:
    return Wording(sentence, sentence, status)


def _conflict(full: str) -> Wording:
    return Wording(full, f"It does not agree with the study's records. {_ASK}", "conflict")


def _unplaced(full: str) -> Wording:
    return Wording(full, f"It could not be given its place in the study. {_ASK}")


WORDINGS = {
    # Faults of a file, or of one session in it.
    "cannot_open": _fault("The file could not be opened. Send it again."),
    "empty_file": _fault(f"The file holds no sessions. {_COPY_AGAIN}"),
    "cut_short": _fault(f"The file is cut short. {_COPY_AGAIN}"),
    "damaged": _fault(f"The file is damaged. {_COPY_AGAIN}"),
    "too_large": _fault("The file is too large. Export fewer sessions at a time."),
    "not_a_session_file": _fault(
        "It is not a session file of this study. If it should be one, tell the scientist."
    ),
    "missing_column": _fault(f"Something that the study needs is not in the file. {_ASK}"),
    "bad_value": _fault(f"A value could not be read. {_ASK}"),
    "bad_date": _fault(f"A date could not be read. {_ASK}"),
    "ambiguous_date": _fault(f"Its dates could be day first or month first. {_ASK}"),
    "no_animal": _fault("No rat is named. Fill in the ID and export it again."),
    "no_choices": _fault("The session holds no choices."),
    "totals_differ": _fault(f"The trials do not add up to the file's own totals. {_ASK}"),
    "protocol_misfit": _fault(f"The study's protocol does not fit it. {_ASK}"),
    "unreadable": _fault(f"It could not be read. {_ASK}"),
    "other_program": Wording("{detail}", "It is not one of the study's programs.", "other_program"),
    # Copies, restarts and conflicts.
    "duplicate": _same("This session was already read.", "duplicate"),
    "renamed_copy": Wording("A copy of {original}.", "It is a copy of another.", "excluded"),
    "false_start": _same("It stopped after {count} trials and was run again.", "false_start"),
    "empty_start": _same("It is empty, and was run again.", "false_start"),
    "versions_differ": Wording(
        "{ids} are two versions of one session, in {files}. They differ in {columns}. Leave out "
        "the wrong file. In a study, use `rodent-pheno withdraw`, or `exclude` for one version.",
        "Two files give this session, and they differ. Say which is right.",
        "conflict",
    ),
    "rival_sessions": Wording(
        "{ids} are different sessions of one animal for {occasion}. Correct the animal, time or "
        "label in the file or, in a study, use `rodent-pheno rename`, `exclude` or `include`.",
        "The rat has another session that day. One may have the wrong ID.",
        "conflict",
    ),
    "relabelled": _conflict(
        "The animal has these very trials twice that day, under other labels. Exclude one."
    ),
    "decision_unclear": _conflict(
        "decisions.csv names {target}, which could now mean this session or another. Decide on "
        "each by its full ID, with `rodent-pheno exclude`, `rename` or `include`."
    ),
    "animals_table_differs": _conflict(
        "Its file and the animals table disagree on `{factor}` ({written} and {listed}). "
        "Correct one of them."
    ),
    "trait_changes": _conflict(
        "The sessions of {animal} disagree on its `{factor}`. Correct the file, or give each "
        "animal an ID of its own."
    ),
    "unknown_animal": Wording(
        "{detail} Add the animal there, or correct the ID with `rodent-pheno rename`.",
        "This ID is not in the study. Correct it if it was mistyped.",
        "unknown_animal",
    ),
    # Time points and order.
    "timepoint_not_listed": _unplaced(
        "Its file names a time point, {timepoint!r}, that is not in study.toml."
    ),
    "timepoint_needs_date": _unplaced("It has no date, and no column gives its time point."),
    "timepoints_overlap": _unplaced("It falls in more than one time point of study.toml."),
    "timepoint_needs_age": _unplaced("Its animal has no birth_date to give it a time point."),
    "timepoint_missing": _unplaced("Other sessions name a time point and this one does not."),
    "outside_timepoints": _same("It is outside every time point.", "excluded"),
    "order_unknown": _conflict("The order of the sessions of {animal} is not known. " + _ORDER),
    "first_sessions_unknown": _conflict(
        "`{setting}` keeps an animal's first {limit} sessions, but their order is not known. "
        + _ORDER
    ),
    # Exclusions and flags.
    "excluded_by_person": Wording("Excluded by {who}: {why}", "Excluded by {who}.", "excluded"),
    "few_choices": Wording(
        "It has fewer than {limit} choices (`sessions.min_choices`).",
        "It has fewer than {limit} choices.",
        "excluded",
    ),
    "few_included_choices": Wording(
        "Its file marks fewer than {limit} of its choices as `included` (`sessions.min_choices`).",
        "Its file marks fewer than {limit} of its choices as included.",
        "excluded",
    ),
    "not_among_first": Wording(
        "It is not among the first {limit} (`{setting}`).",
        "It is not among the first {limit}.",
        "excluded",
    ),
    "excluding_flag": Wording("{findings}", "Left out by a rule of the study.", "excluded"),
    "flagged": _same("{findings}", "flagged"),
    # Verdicts on what is handed in.
    "accepted": Wording("{detail}", ""),
    "already_here": Wording("It is {path}.", "It is already in the study."),
    "cut_copy": Wording(
        "It is a shorter copy of {path}, which takes its place.",
        "It is a shorter copy of another file, which takes its place.",
    ),
    "withdrawn": Wording(
        "Withdrawn by {who}: {why} (`rodent-pheno include` brings it back.)",
        "It was withdrawn by {who}, and is not analysed.",
    ),
    "could_replace": Wording(
        "{path} has each session of {replaced} ({count}). If it corrects that file, use "
        "`rodent-pheno withdraw STUDY {replaced} --reason WHY`.",
        "Another file has each of its sessions ({count}).",
    ),
    "no_such_file": Wording("There is no file {path}.", "There is no such file."),
    "not_followed": _same(
        "It is a link, or you may not read it. To take in a linked folder, name it itself."
    ),
    "empty_folder": _same("The folder is empty."),
    "lone_scan": _same(
        "A scan is added with its BIDS folder, in which it is named like "
        "sub-R01/anat/sub-R01_T2w.nii.gz. Add the folder that holds sub-R01."
    ),
    "not_bruker": _same("--animal, --timepoint and --task are for Bruker scans."),
    "still_changing": _same("The file changed while it was read. Add it again once it is whole."),
    "unfinished": _same(
        "Its name marks it as an unfinished copy, and it has stopped growing. Copy it again, or "
        "rename it if it is whole."
    ),
    "not_stored": _same("It could not be stored: {system_error}."),
    "zip_damaged": _same("It is cut short, damaged or not a zip. Make the zip again."),
    "zip_unusual": _same(
        "It has a password, is damaged, or is packed in an unusual way. Make a plain zip."
    ),
    "zip_empty": _same("The zip holds no files."),
    "zip_in_zip": _same("A zip inside a zip is not opened. Upload it by itself."),
    "zip_too_large": _same(
        "The upload unpacks to more than {limit:g} MB or {count:,} files. "
        "Send fewer files at a time."
    ),
}


class Reason:
    """A code from `WORDINGS`, and the fields from which its sentences are made.

    Any reason may have `file`, `line` and `column`, which say where the fault lies. `column` is
    shown to technicians, so it is a name that we or a protocol give, and never a file's own text.

    Examples
    --------
    >>> reason = Reason("bad_value", detail="'x' is no number.", line=7, column="reward")
    >>> str(reason.with_fields(file="saline.csv"))
    "saline.csv, line 7: 'x' is no number."
    >>> reason.blind
    "Line 7, 'reward': A value could not be read. Tell the scientist, whose report has the details."
    """

    def __init__(self, code: str, **fields: Any) -> None:
        if code not in WORDINGS:
            raise KeyError(f"{code!r} is not a code in behaviour.reasons.WORDINGS.")
        self.code = code
        self.fields = {name: value for name, value in fields.items() if value is not None}

    def with_fields(self, **fields: Any) -> "Reason":
        """The same reason with more fields, such as a `file` that its maker did not know."""
        return Reason(self.code, **(self.fields | fields))

    def __str__(self) -> str:
        """The full sentence."""
        place = _place(self.fields, file="{}", line="line {}")
        sentence = WORDINGS[self.code].full.format_map(self.fields)
        return f"{place}: {sentence}" if place else sentence

    @property
    def blind(self) -> str:
        """The sentence for a technician."""
        safe = {name: value for name, value in self.fields.items() if name in SAFE_FIELDS}
        place = _place(safe, line="Line {}", column="{!r}")
        sentence = WORDINGS[self.code].blind.format_map(safe)
        return f"{place}: {sentence}" if place else sentence

    def columns(self) -> dict[str, str]:
        """The cells of `REASON_COLUMNS`."""
        return dict(zip(REASON_COLUMNS, (self.code, str(self), self.blind), strict=True))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Reason) and (self.code, self.fields) == (other.code, other.fields)

    def __hash__(self) -> int:
        return hash((self.code, str(self)))

    def __repr__(self) -> str:
        fields = "".join(f", {name}={value!r}" for name, value in self.fields.items())
        return f"Reason({self.code!r}{fields})"


def reason_of(error: Exception) -> Reason:
    """The reason in `InputError(Reason(...))`. An error with only a message is "unreadable"."""
    if error.args and isinstance(error.args[0], Reason):
        return error.args[0]
    return Reason("unreadable", detail=str(error))


def file_notes(unused_columns: Sequence[str], notes: Sequence[str]) -> list[str]:
    """The scientist's sentences on all that was not used from a file that was read."""
    if not unused_columns:
        return list(notes)
    names = ", ".join(map(repr, unused_columns[:MOST_COLUMNS_NAMED]))
    if len(unused_columns) > MOST_COLUMNS_NAMED:
        names += f" and {len(unused_columns) - MOST_COLUMNS_NAMED} more"
    return [f"Columns not used, as no protocol names them: {names}.", *notes]


def first_messages(messages: Sequence[str], most: int = 20) -> list[str]:
    """The first of many messages of one kind, and a count of the rest."""
    if len(messages) <= most:
        return list(messages)
    return [*messages[:most], f"And {len(messages) - most} more like these."]


def _place(fields: dict[str, Any], **templates: str) -> str:
    return ", ".join(
        text.format(fields[name]) for name, text in templates.items() if name in fields
    )

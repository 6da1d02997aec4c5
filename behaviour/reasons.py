"""Why a file, a session or a decision came to what it did: a code, its fields, and its sentences.

Code decides by `Reason.code` and never by a sentence. Each code has two sentences: a full one for
the scientist, and a blind one for a technician, who must not learn any animal's group or dose.
A dose can hide in a file's name, a session's ID, a heading or a cell, so a blind sentence may use
only `SAFE_FIELDS`.
"""

from typing import Any, NamedTuple

# The columns in which a table of sessions or files holds a reason.
REASON_COLUMNS = ("reason_code", "reason", "blind_reason")
SAFE_FIELDS = frozenset({"line", "column", "limit", "count", "findings"})

_ASK = "Tell the scientist, whose report has the details."
_COPY_AGAIN = "Copy it again from the computer that wrote it."


class Wording(NamedTuple):
    """A code's two sentences, as templates for `str.format`."""

    full: str
    blind: str


def _fault(blind: str) -> Wording:
    """A reader's fault. The reader, which knows the format, words the full sentence."""
    return Wording("{detail}", blind)


WORDINGS = {
    # Faults of a file, or of one session in it.
    "cannot_open": _fault("The file could not be opened. Send it again."),
    "empty_file": _fault(f"The file holds no sessions. {_COPY_AGAIN}"),
    "cut_short": _fault(f"The file is cut short. {_COPY_AGAIN}"),
    "damaged": _fault(f"The file is damaged. {_COPY_AGAIN}"),
    "too_large": _fault("The file is too large. Export fewer sessions at a time."),
    "not_a_session_file": _fault("It is not a session file that this study can read."),
    "missing_column": _fault(f"Something that the study needs is not in the file. {_ASK}"),
    "bad_value": _fault(f"A value could not be read. {_ASK}"),
    "bad_date": _fault(f"A date could not be read. {_ASK}"),
    "ambiguous_date": _fault(f"Its dates could be day first or month first. {_ASK}"),
    "no_animal": _fault("No animal is named. Fill in the ID."),
    "no_choices": _fault("The session holds no choices."),
    "totals_differ": _fault(f"The trials do not add up to the file's own totals. {_ASK}"),
    "protocol_misfit": _fault(f"The study's protocol does not fit it. {_ASK}"),
    "unreadable": _fault(f"It could not be read. {_ASK}"),
    "other_program": _fault("It is not one of the study's programs."),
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


def _place(fields: dict[str, Any], **templates: str) -> str:
    return ", ".join(
        text.format(fields[name]) for name, text in templates.items() if name in fields
    )

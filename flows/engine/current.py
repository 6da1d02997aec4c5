"""The one test of what is current.

Each stage declares its `Inputs`. A run notes their digests beside the stage's results, and
`out_of_date` sets those beside the study as it is now. Runs, `--only`, `status`, the report, the
pages, the trigger and the quick exit all ask it.
"""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from flows.engine.code import program_digest
from flows.engine.manifest import file_stamp, known_file_digests
from flows.engine.record import InputDigests, RunRecord, StageRecord, read_record
from flows.study.files import files_below, write_text
from flows.study.folder import SETTINGS_FILE, Study

GONE = "gone"


@dataclass(frozen=True)
class Inputs:
    """All that a stage's results are made from, besides the program."""

    settings: Sequence[str] = ()
    """The sections and keys of study.toml that it reads."""
    files: Sequence[Path] = ()
    """The files that people edit. Those that do not exist are left out."""
    data: Sequence[Path] = ()
    """The files that keep arriving. One more leaves earlier results true, but incomplete."""
    facts: Mapping[str, Any] = field(default_factory=dict)
    """What it takes from a file that it needs only part of, under a name fit to show."""
    stages: Sequence[str] = ()
    """The earlier stages whose results it reads."""


# Each stage's inputs, in the order of a run. None means that it has nothing to work on.
Declarations = Mapping[str, Callable[[Study], Inputs | None]]
FileDigest = Callable[[Path], str]
ChangeCode = Literal[
    "not_run",
    "fault",
    "old",
    "setting",
    "added",
    "edited",
    "removed",
    "fact",
    "stage_redone",
    "new_data",
    "program",
    "postponed",
    "stage_behind",
]
# After these, a stage's results still describe the data and settings that they name.
LEAVES_RESULTS_TRUE = ("new_data", "program", "postponed", "stage_behind")


@dataclass(frozen=True)
class Change:
    """One reason why a stage's results are out of date."""

    stage: str
    code: ChangeCode
    subject: str = ""
    """The file, setting, stage or work that it concerns."""
    digest: str = ""
    """Tells one edit of a file from the next."""


def out_of_date(study: Study, stages: Declarations, record: RunRecord | None) -> list[Change]:
    """Every way in which the results that `record` describes lag behind the study."""
    published = record.stages if record else {}
    file_digest, changes = known_file_digests(study), list[Change]()
    for name, declare in stages.items():
        inputs = declare(study)
        changes += stage_changes(name, study, inputs, published, file_digest)
        behind = {change.stage for change in changes}
        if inputs and name in published:
            changes += [Change(name, "stage_behind", s) for s in inputs.stages if s in behind]
    return changes


def stage_changes(
    name: str,
    study: Study,
    inputs: Inputs | None,
    published: Mapping[str, StageRecord],
    file_digest: FileDigest,
) -> list[Change]:
    """How the stage's own inputs differ from those of its results in `published`."""
    record = published.get(name)
    if record is None:
        if inputs is None:
            return []
        waiting = [Change(name, "new_data", source_name(study, path)) for path in inputs.data]
        return [Change(name, "not_run"), *waiting]
    changes = list(_file_changes(name, study, inputs or Inputs(), record.sources, file_digest))
    changes += [Change(name, "postponed", title) for title in record.postponed]
    if record.is_old:
        changes.append(Change(name, "old"))
    if inputs is not None:
        then, now = record.made_from, input_digests(study, inputs, published)
        changes += [Change(name, "setting", key) for key in _differing(then.settings, now.settings)]
        changes += [Change(name, "fact", key) for key in _differing(then.facts, now.facts)]
        changes += [
            Change(name, "stage_redone", key) for key in _differing(then.stages, now.stages)
        ]
        if then.program != now.program:
            changes.append(Change(name, "program"))
    return changes


def input_digests(
    study: Study, inputs: Inputs, published: Mapping[str, StageRecord]
) -> InputDigests:
    """The digests of a stage's inputs, apart from its files."""
    values = study.settings.model_dump(mode="json", include=set(inputs.settings))
    # A setting that is left out can mean "as the protocol says", unlike its default written out.
    stated = study.settings.model_dump(mode="json", exclude_unset=True)
    return InputDigests(
        settings={key: _digest(values[key], stated.get(key)) for key in inputs.settings},
        facts={key: _digest(value) for key, value in inputs.facts.items()},
        stages={key: _edition(published.get(key)) for key in inputs.stages},
        program=program_digest(),
    )


def inputs_stamp(study: Study, inputs: Inputs | None) -> str:
    """Changes when any of `inputs` is touched. It suits work that is kept in memory."""
    inputs = inputs or Inputs()
    stamps = [(path, _digest_or_gone(path, file_stamp)) for path in (*inputs.files, *inputs.data)]
    return _digest(input_digests(study, inputs, {}), stamps)


def source_digests(study: Study, paths: Iterable[Path], file_digest: FileDigest) -> dict[str, str]:
    """The SHA-256 of each file, by its path from the study's folder."""
    return {source_name(study, path): _digest_or_gone(path, file_digest) for path in paths}


def source_name(study: Study, path: Path) -> str:
    # Several times faster than relative_to, over thousands of files.
    return path.as_posix().removeprefix(f"{study.root.as_posix()}/")


def describe_changes(changes: Sequence[Change]) -> list[str]:
    """Short phrases that tell a scientist why results are out of date."""
    phrases = [phrase for change in changes if (phrase := _phrase(change))]
    arrived = Counter(change.stage for change in changes if change.code == "new_data")
    what = {"study": "files in the inbox", "behaviour": "session files not yet read"}
    phrases += [f"{what.get(s, 'scan files not yet read')}: {n}" for s, n in arrived.items()]
    if removed := {change.subject for change in changes if change.code == "removed"}:
        phrases.append(f"files removed: {len(removed)}")
    return list(dict.fromkeys(phrases))


def needs_no_run(study: Study, stages: Declarations) -> bool:
    """Whether a run would change nothing: all is current, nothing failed, no output was touched."""
    record, note = read_record(study), study.state / "outputs"
    if record is None or record.problems or not note.exists():
        return False
    return not out_of_date(study, stages, record) and note.read_text() == _outputs_stamp(study)


def note_outputs(study: Study) -> None:
    """Call this after a whole run, which has checked every file that it made or reused."""
    write_text(study.state / "outputs", _outputs_stamp(study))


def _file_changes(
    stage: str, study: Study, inputs: Inputs, sources: Mapping[str, str], file_digest: FileDigest
) -> Iterator[Change]:
    for name, digest in sources.items():
        if (present := _digest_or_gone(study.root / name, file_digest)) != digest:
            yield Change(stage, "removed" if present == GONE else "edited", name, present)
    for path in inputs.files:
        if (name := source_name(study, path)) not in sources and path.exists():
            yield Change(stage, "added", name, _digest_or_gone(path, file_digest))
    for path in inputs.data:
        if (name := source_name(study, path)) not in sources:
            yield Change(stage, "new_data", name)


def _differing(then: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """A key that is new comes with new files or a new program, and is reported as that."""
    return [key for key in then if then[key] != now.get(key)]


def _edition(record: StageRecord | None) -> str:
    """The same for two runs of a stage that gave the same results."""
    if record is None or not record.tables:
        return ""
    made_from = record.made_from.model_dump(), sorted(record.sources.items())
    return _digest(made_from, record.problems, record.postponed, record.is_old)


def _phrase(change: Change) -> str | None:
    phrases = {
        "not_run": "" if change.stage == "study" else f"the {change.stage} stage has not run",
        "fault": f"no run can start ({change.subject})",
        "old": f"the {change.stage} tables are those of an earlier run",
        "setting": f"`{change.subject}` in {SETTINGS_FILE} was edited",
        "added": f"{change.subject} is new",
        "edited": f"{change.subject} was edited",
        "fact": f"{change.subject} changed",
        "stage_redone": f"the {change.subject} stage has run since the {change.stage}",
        "program": "rodent-pheno or one of its libraries has changed",
        "postponed": f"a quick update left out: {change.subject}",
    }
    return phrases.get(change.code)


def _outputs_stamp(study: Study) -> str:
    stamps = []
    for path in (*files_below(study.derivatives), *files_below(study.results)):
        with suppress(OSError):
            stamps.append((source_name(study, path), file_stamp(path)))
    return _digest(stamps)


def _digest_or_gone(path: Path, file_digest: FileDigest) -> str:
    try:
        return file_digest(path)
    except OSError:
        return GONE


def _digest(*values: Any) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()

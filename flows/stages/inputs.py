"""What each stage reads. Whether its results are current follows from this alone.

Nothing slow is imported here, so that `status` and a run with nothing to do answer at once.
"""

from pathlib import Path
from typing import Any, Literal

from behaviour.readers.folders import visible_files
from flows.engine.current import Declarations, Inputs
from flows.errors import USER_ERRORS
from flows.study.animals import FILE_NAMES, animal_of_subject, animals_file, read_animals
from flows.study.decisions import read_decisions
from flows.study.files import files_below
from flows.study.folder import Study
from flows.study.planted import PLANTED_FILE

StageName = Literal["behaviour", "imaging", "statistics"]

# The `animals` and `timepoints` tables are made from these, and every stage can read those.
DESIGN = ("preset", "design", "timepoints", "sessions")
BEHAVIOUR = (*DESIGN, "fitting", "tasks", "hierarchical")
STATISTICS = (*BEHAVIOUR, "imaging", "statistics", "voxelwise")


def design_inputs(study: Study) -> Inputs:
    return Inputs(
        settings=("name", *DESIGN),
        files=[*_animals_files(study), study.root / PLANTED_FILE],
        data=visible_files(study.inbox),
    )


def behaviour_inputs(study: Study) -> Inputs | None:
    if not (session_files := visible_files(study.raw)):
        return None
    tables = [*_animals_files(study), study.decisions, *study.named_files(BEHAVIOUR)]
    return Inputs(BEHAVIOUR, [*tables, *sorted(study.protocols.glob("*.toml"))], session_files)


def imaging_inputs(study: Study) -> Inputs | None:
    subjects = sorted(study.bids.glob("sub-*"))
    if not subjects and not study.settings.bids_folder:
        return None
    sidecars = sorted(path for path in study.bids.glob("[!.]*") if path.is_file())
    files = [*files_below(study.atlas), *files_below(study.template)]
    return Inputs(
        settings=("preset", "design", "timepoints", "bids_folder", "imaging"),
        files=[*files, *study.named_files(["imaging"])],
        data=[*sidecars, *(file for subject in subjects for file in files_below(subject))],
        facts=_facts_of_subjects(study, [subject.name for subject in subjects]),
    )


def statistics_inputs(study: Study) -> Inputs:
    tables = [*_animals_files(study), study.decisions, *study.named_files(STATISTICS)]
    return Inputs(STATISTICS, tables, stages=("behaviour", "imaging"))


# "study" is the part of every run that reads the design and empties the inbox.
STAGE_INPUTS: Declarations = {
    "study": design_inputs,
    "behaviour": behaviour_inputs,
    "imaging": imaging_inputs,
    "statistics": statistics_inputs,
}


def _animals_files(study: Study) -> list[Path]:
    return [study.root / name for name in FILE_NAMES]


def _facts_of_subjects(study: Study, subjects: list[str]) -> dict[str, Any]:
    """Whose scans each folder holds, and what was decided about them.

    Scans take long, so a new weight or a decision about a session must not outdate them.
    """
    try:
        animals, decisions = (
            read_animals(animals_file(study), study.settings),
            read_decisions(study),
        )
    except USER_ERRORS:
        return {}  # The run will name the fault.
    facts = {}
    for subject in subjects:
        label = subject.removeprefix("sub-")
        animal = animal_of_subject(label, animals)
        targets = [
            target
            for target in sorted({*decisions.excluded, *decisions.included})
            if target in (animal, label) or target.startswith(f"{subject}_")
        ]
        decided = [(target, decisions.exclusion(target)) for target in targets]
        facts[f"the animal or a decision of {subject}"] = animal, decided
    return facts

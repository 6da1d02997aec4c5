"""Each task's rules for sessions, from a study's settings and protocols."""

import pandas as pd

from behaviour.protocols.load import task_settings
from behaviour.sessions.inclusion import InclusionRules
from behaviour.tasks.registry import get_task
from flows.study.folder import Study
from flows.study.intake import study_protocols
from flows.study.settings.by_task import task_options


def study_rules(study: Study, sessions: pd.DataFrame) -> dict[str, InclusionRules]:
    """The rules of each task that these sessions have."""
    protocols, rules = study_protocols(study), {}
    for name, used in sessions["protocol"].groupby(sessions["task"]):
        task, options = get_task(str(name)), task_options(study.settings, str(name))
        rules[task.name] = InclusionRules(
            task,
            task_settings(task, used.unique(), protocols, options.stated),
            options.section,
            options.exclude_flags,
            options.first_sessions,
            options.up_to_reversal,
        )
    return rules

from flows.engine.current import inputs_stamp, source_name  # noqa: F401
from flows.study.folder import Study


def small_sources(study: Study) -> str:
    from flows.stages.inputs import behaviour_inputs

    return inputs_stamp(study, behaviour_inputs(study))

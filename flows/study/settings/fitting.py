"""The [fitting] section of study.toml."""

from typing import Any

from flows.study.settings.section import Section


class FittingSettings(Section):
    """Fitting."""


THESIS: dict[str, Any] = {}

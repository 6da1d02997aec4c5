"""The [statistics] section of study.toml."""

from typing import Any

from flows.study.settings.section import Section


class StatisticsSettings(Section):
    """Statistics."""


THESIS: dict[str, Any] = {}

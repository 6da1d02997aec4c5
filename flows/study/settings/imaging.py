"""The [imaging] section of study.toml."""

from typing import Any

from flows.study.settings.section import Section


class ImagingSettings(Section):
    """Imaging."""


THESIS: dict[str, Any] = {}

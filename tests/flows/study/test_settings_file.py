"""study.toml as a file: what cannot be read is refused plainly."""

import pytest

from flows.errors import StudyError
from flows.study.settings.file import read_settings


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a = " + "[" * 50_000, "study.toml nests"),
        ("a." * 50_000 + "b = 1", "study.toml nests"),
        ('timepoints = [{ name = "pre", factors = { timepoint = "x" } }]', "named `timepoint`"),
    ],
    ids=["lists", "keys", "factor"],
)
def test_a_fault_is_a_message(tmp_path, text, message):
    (tmp_path / "study.toml").write_text(text)
    with pytest.raises(StudyError, match=message):
        read_settings(tmp_path / "study.toml")

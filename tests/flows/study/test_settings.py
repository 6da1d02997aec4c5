"""study.toml: its checks, its hints, and that every setting is explained and used."""

import re
import runpy
from pathlib import Path

import pytest

from flows.errors import StudyError
from flows.study.folder import create_study, open_study
from flows.study.settings.file import plain_fields, sections
from flows.study.settings.study import Settings

PROJECT = Path(__file__).parents[3]


def settings_from(tmp_path, text):
    (tmp_path / "study.toml").write_text(text)
    return open_study(tmp_path).settings


def test_a_new_study_has_the_defaults_and_states_them_truly(tmp_path):
    assert create_study(tmp_path).settings == Settings()
    lines, in_list = [], False
    for line in (tmp_path / "study.toml").read_text().splitlines():
        in_list = line.startswith("# [") or (in_list and not line.startswith("["))
        is_default = re.match(r"# \w+ = ", line) and not line.endswith(("an example", "..."))
        lines.append(line[2:] if is_default and not in_list else line)
    assert sum(" = " in line and line[0] != "#" for line in lines) > 10
    assert settings_from(tmp_path, "\n".join(lines)) == Settings()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[sessions]\nmin_choises = 5", "Did you mean `sessions.min_choices`"),
        ("[design]\nper_day = 2", "Did you mean `sessions.per_day`"),
        ("[desing]\nfactors = []", "Did you mean `design`"),
        ("workers = -1", "`workers`.*found -1"),
        ('[design]\nfactors = "sex"', r"`design.factors`.*list in \[ \]"),
        ('[[timepoints]]\nname = "pre_1"', r"`timepoints.name` \(entry 1\)"),
        ("format = 2\nnew = 1", "Upgrade rodent-pheno"),
        ("name = demo", "line 1"),
    ],
)
def test_a_slip_is_named(tmp_path, text, message):
    with pytest.raises(StudyError, match=message):
        settings_from(tmp_path, text)


def test_a_setting_beats_the_preset(tmp_path):
    sessions = settings_from(tmp_path, 'preset = "thesis"\nsessions.first_sessions = 9').sessions
    assert (sessions.first_sessions, sessions.up_to_reversal) == (9, 4)


def test_every_setting_is_explained():
    fields = {(n, key): f for n, model, _ in sections() for key, f in plain_fields(model).items()}
    assert [key for key, field in fields.items() if not field.description] == []


def test_the_reference_pages_match_the_code():
    for file, page in runpy.run_path(PROJECT / "docs" / "make_reference.py")["PAGES"].items():
        assert (PROJECT / "docs" / file).read_text(encoding="utf-8") == page(), "run `make docs`"

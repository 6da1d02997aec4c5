"""The manual's protocol for Verharen's rats, against the counts of all 196 sessions."""

import re
import zipfile
from pathlib import Path

import pandas as pd
import pytest

from behaviour.protocols.load import parse_protocol
from behaviour.readers.file import read_file
from behaviour.tasks.reversal.measures import session_measures

MANUAL = Path(__file__).parents[3] / "docs" / "protocols.md"
PROTOCOL = next(
    block
    for block in re.findall(r"```toml\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)
    if "perfbased" in block
)


@pytest.fixture(scope="module")
def joined(data, save):
    """The files end to end, as MED-PC writes several sessions, and what each should hold."""
    expected = pd.read_csv(data / "medpc-prl-verharen" / "expected_sessions.csv")
    with zipfile.ZipFile(data / "medpc-prl-verharen" / "sessions.zip") as archive:
        return save(b"\n".join(map(archive.read, expected["file"])), "all.txt"), expected


@pytest.mark.parametrize(
    "protocol",
    [
        PROTOCOL,
        PROTOCOL.replace('length = "A"', 'length = ["K", "L"]'),
        PROTOCOL.replace("response_time", "#").replace(', opened = "I", pressed = "J"', ""),
    ],
    ids=["started", "pressed", "no times"],
)
def test_choices_rewards_and_reversals_equal_the_boxes_own(joined, protocol):
    path, expected = joined
    found = read_file(path, [parse_protocol(protocol)])
    assert found.sessions["reason"].tolist() == [""] * 196
    ours = session_measures(found.trials.rename(columns={"record": "session_id"}))
    ours["left"] = (ours["proportion_left"] * ours["choices"]).round()
    for count in ("choices", "left", "rewards", "reversals"):
        assert ours[count].tolist() == expected[count].tolist()
    assert found.notes[0].endswith(": 156.")

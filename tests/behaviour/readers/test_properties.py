"""Write, perturb, read back; and damaged input either reads or raises our own error."""

import contextlib
import gzip

import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from behaviour.errors import InputError
from behaviour.protocols.load import load_protocol, parse_protocol, shipped_names
from behaviour.readers.file import read_file
from behaviour.readers.inspection import inspect_file
from behaviour.readers.klimbic_writer import write_klimbic
from behaviour.readers.sessions import read_files
from behaviour.reasons import reason_of
from behaviour.tasks.reversal.measures import measures
from behaviour.tasks.reversal.quality import flags

COLUMNS = ["choice", "reward", "correct_side", "response_time"]
# Mostly correct, so that sessions reach reversals; None is an omission.
STEPS = st.tuples(st.sampled_from([True] * 8 + [False, None]), st.booleans(), st.integers(1, 2000))
SESSIONS = st.lists(
    st.lists(STEPS, max_size=40).map(lambda s: [(True, True, 1), *s]), min_size=1, max_size=3
)
SAVES = st.tuples(
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from([str, str.upper]),
    st.sampled_from(["", "Cohort 2\n"]),
    st.booleans(),
)


def play(sessions):
    """The trials of the eight-in-a-row task, for scripted hits and misses."""
    rows = []
    for number, steps in enumerate(sessions):
        sides, run = ["left", "right"], 0
        for hit, paid, ticks in steps:
            made = hit is not None
            choice = sides[not hit] if made else None
            rows.append(
                (f"00{number}", choice, int(paid and made), sides[0], ticks / 100 if made else None)
            )
            run = run if not made else run + 1 if hit else 0
            if run == 8:
                sides, run = sides[::-1], 0
    return pd.DataFrame(rows, columns=["session_id", *COLUMNS]).astype({"response_time": float})


def saved_again(text, how):
    delimiter, line_end, encoding, case, title, packed = how
    text = (title + case(text)).replace(",", delimiter)
    text = text.replace(".", ",") if delimiter == ";" else text
    data = line_end.join([*text.splitlines(), ""]).encode(encoding)
    return gzip.compress(data) if packed else data


def as_klimbic(trials, path):
    sessions = trials[["session_id"]].drop_duplicates()
    write_klimbic(
        path, sessions.assign(animal=sessions["session_id"], started="2024-03-01 10:15"), trials
    )
    return path.read_text()


@given(SESSIONS, SAVES, st.booleans())
def test_written_sessions_read_back_however_they_are_saved(read, save, sessions, how, klimbic):
    trials = play(sessions)
    plain = trials.rename(columns={"session_id": "animal"}).to_csv(index=False)
    text = as_klimbic(trials, save("")) if klimbic else plain
    found = read(saved_again(text, how), "klimbic-reversal")
    assert found.sessions["reason"].tolist() == [""] * len(sessions)
    assert found.sessions["animal"].tolist() == trials["session_id"].unique().tolist()
    pd.testing.assert_frame_equal(found.trials[COLUMNS], trials[COLUMNS], check_dtype=False)


@given(SESSIONS, st.floats(0, 1))
def test_a_truncated_klimbic_file_never_gives_part_of_a_session(read, save, sessions, share):
    trials = play(sessions)
    text = as_klimbic(trials, save(""))
    with contextlib.suppress(InputError):
        found = read(text[: int(share * len(text))], "klimbic-reversal").trials
        for record, size in found.groupby("record").size().items():
            assert size == len(sessions[record])


EVENT_PROTOCOL = """
format = "abet-events"
events = { start = "Go" }
trials = { choice = { column = "Touch: At", left = 1, right = 2 }, reward = { yes = "Pay" } }
totals = { rewards = "Pay" }
"""
TABLE_PROTOCOL = """
format = "abet-report"
report = { trials = "Hit" }
trials = { correct = "Hit", reward = "Hit", first_side = "left" }
reversal = { correct = 1 }
"""
SCRAPS = [
    b"",
    b",",
    b"\n",
    b'"',
    b"-1",
    b"1e99",
    b"\xff",
    b":",
    b"<",
    b"nan",
    b";",
    b" ",
    b"9" * 30,
]


@pytest.fixture(scope="module")
def samples(save, medpc, abet_events):
    trials = play([[(True, True, 5), (None, False, 1), (False, True, 9)]] * 2)
    records = [1, 1, 1, 15, 2, 1, 1, 5, 2, 1, 1, 10]
    events = [(0, "Condition", "Go"), (1, "Condition", "Touch", "At", 1), (1, "Pulse", "Pay")]
    texts = [
        as_klimbic(trials, save("")),
        trials.assign(animal="a", date="14/03/2024", trial=range(6)).to_csv(index=False),
        medpc(program="PRL_test_80_20", G=12, N=[*records, 0, 0]) * 2,
        abet_events(events),
        "Schedule name,Schedule run date,Animal ID,Hit (1),Hit (2)\n"
        "LD,4/29/2025,m1,1,0\nLD,5/1/2025,m2,1,\n",
        "1\t1\n2\t0\n1\t0\n",
        "<AbetSession><DataEntries><DataEntry><Time>0</Time><EffectText>Go</EffectText>"
        "</DataEntry></DataEntries></AbetSession>",
        "<LiEvent><MarkerData><Marker><Name>Hit</Name><Count>1</Count></Marker></MarkerData></LiEvent>",
    ]
    protocols = [
        *map(load_protocol, shipped_names()),
        *map(parse_protocol, (EVENT_PROTOCOL, TABLE_PROTOCOL)),
    ]
    for text in texts[:6]:
        assert set(read_file(save(text), protocols).sessions["status"]) == {"ok"}
    return [text.encode() for text in texts], protocols


@settings(max_examples=300, phases=[Phase.generate])  # shrinking a failure takes minutes
@given(
    st.integers(0, 7),
    st.lists(
        st.tuples(
            st.integers(0, 9999), st.sampled_from([0, 1, 3, 20, 90, 9999]), st.sampled_from(SCRAPS)
        ),
        min_size=1,
        max_size=3,
    ),
)
def test_damaged_input_reads_or_raises_our_own_error(save, samples, which, damage):
    data, protocols = samples[0][which], samples[1]
    for place, length, scrap in damage:
        place %= len(data) + 1
        data = data[:place] + scrap + data[place + length :]
    path = save(data)
    try:
        sessions, trials, _ = read_file(path, protocols)
    except InputError as error:
        assert str(error).startswith("day.csv") and reason_of(error).code != "unreadable"
    else:
        assert set(trials["record"]) == set(sessions.query("status == 'ok'")["record"])
        trials = trials.assign(session_id=trials["record"].astype("str"))
        assert set(measures(trials)["session_id"]) >= set(flags(trials)["session_id"])
        if len(data) % 4 == 0:  # settling the sessions takes most of the time
            sessions, trials, _ = read_files([path], protocols)
            assert set(trials["session_id"]) == set(sessions.query("status == 'ok'")["session_id"])
    with contextlib.suppress(InputError):
        found = inspect_file(path)
        assert len(found.sessions()) == len(found.raw.animals)
        assert found.starter()

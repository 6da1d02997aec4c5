import pandas as pd
import pytest

from behaviour.readers.inspection import inspect_file

PROTOCOL = """
format = "klimbic"
programs = "prl"
[trials]
choice = { column = "Stage (5) Touch", left = "W(1)", right = "W(2)" }
omitted = { column = "Outcome", yes = 2 }
skip = { column = "Outcome", yes = 9 }
reward = { yes = "Stage (9) Entry" }
first_side = { column = "Day Table", left = "PRL_L", right = "PRL_R" }
response_time = { start = "Stage (5) Entry", end = "Stage (5) Exit" }
[reversal]
correct = 2
[totals]
rewards = { field = "Pellet Count", each = 2 }
"""
ROWS = [
    "0,0,0,150,W(2),150",
    "1,2,200,900,0,0",
    "2,0,950,975,W(2),0",
    "2,9,0,0,0,0",
    "3,1,990,999,W(2),0",
]


def test_text_cells_ticks_and_reversals_replayed_from_the_first_side(read, klimbic):
    sessions, trials, _ = read(klimbic(ROWS, pellets=2), PROTOCOL)
    assert sessions["started"][0] == pd.Timestamp("2024-03-01 10:06")
    assert trials["correct_side"].tolist() == ["right", "right", "right", "left"]
    assert trials["reward"].tolist() == [1, 0, 0, 0]
    assert trials["response_time"].fillna(-1).tolist() == [1.5, -1, 0.25, 0.09]


@pytest.mark.parametrize(
    ("before", "end"),
    [
        (["0,1000,0,0,0,0"], ["4,128,5,0,0,0,", "ENDDATA"]),
        ([], ["-1,150,0,0,0,0", "", "ACTIVITYLOG", "1,2,3,4,5,6", "W(1),7", "ENDDATA"]),
        ([], ["Activity", "ACTIVITYLOG", "ENDDATA"]),
    ],
)
def test_rows_that_are_not_trials_are_left_out(read, klimbic, before, end):
    found = read(klimbic(before + ROWS, pellets=2, end=end), PROTOCOL).trials
    pd.testing.assert_frame_equal(found, read(klimbic(ROWS, pellets=2), PROTOCOL).trials)


def test_each_block_has_its_own_fate(read, klimbic):
    whole = klimbic(ROWS, pellets=2)
    blocks = [
        whole,
        klimbic(ROWS, title="Habituation"),
        klimbic(ROWS, pellets=4),
        klimbic([]),
        whole.replace("Touch", "L(1)"),
        whole.replace("W(2),0,\r\n2,9", "\r\n2,9"),
        klimbic(ROWS, pellets=2, end=[]),
        whole,
        whole.removeprefix("STARTDATA"),
    ]
    sessions, trials, _ = read("".join(blocks), PROTOCOL)
    assert sessions["status"].tolist() == ["ok", "other_program", *["failed"] * 5, "ok", "ok"]
    reasons = [
        "'Habituation'",
        "'Pellet Count' is 4, but the decoded trials give 2",
        "no choices",
        "column 'Stage (5) Touch'",
        "expected a trial of 6 cells",
        "without ENDDATA",
    ]
    for expected, reason in zip(reasons, sessions["reason"][1:], strict=False):
        assert expected in reason
    assert trials["record"].unique().tolist() == [0, 7, 8]


def test_a_file_saved_again_from_a_spreadsheet_reads_the_same(read, klimbic):
    text = klimbic(ROWS, pellets=2)
    padded = [line + "," * (40 - line.count(",")) for line in text.splitlines()]
    saved = "\ufeff" + "\n".join(padded).replace("Mar-2024", "Mar-24").replace(",", ";")
    for found, expected in zip(
        [*read(saved, PROTOCOL)][:2], [*read(text, PROTOCOL)][:2], strict=True
    ):
        pd.testing.assert_frame_equal(found, expected)


def test_the_numbered_layout(read):
    def attempt(number, left_is_better, left):
        cells = dict.fromkeys(range(1, 61), 0) | {1: number, 15: 10, 16: 60, 47: number % 2}
        entry = 35 if left_is_better else 40
        cells |= {entry: 60, entry + 1: 260, entry + 3: int(left)}
        return ",".join(map(str, cells.values()))

    head = ["STARTDATA", "Session Title,PRL", "Subject Id,M1", "Trials", "", "a", "b"]
    head.append(",".join(["Ref", "Outcome", *(f"c{n}" for n in range(58))]))
    attempts = [attempt(n, n < 6, n < 7) for n in range(8)]
    trials = read("\n".join([*head, *attempts, "ENDDATA"]), "klimbic-reversal-numbered").trials
    assert trials["correct"].tolist() == [1] * 6 + [0, 1]
    assert trials["block"].tolist() == [1] * 6 + [2, 2]
    assert set(trials["response_time"]) == {2} and set(trials["initiation_time"]) == {0.5}


@pytest.mark.parametrize(
    ("name", "totals"),
    [
        ("01-Dec-2017_Combined.csv", (8, 8, 998, 736, 1858)),
        ("07-Oct-2014_Combined.csv", (18, 18, 2550, 1537, 1537)),
        ("23-Oct-2017_Combined.csv", (16, 16, 2355, 273, 273)),
        ("22-Mar-2019_Combined.csv", (16, 15, 1921, 1364, 3458)),
        ("05-Nov-2019_Combined.csv", (17, 16, 1659, 630, 1191)),
        ("24-Mar-2017_Combined.csv", (16, 16, 1807, 1246, 1246)),
        ("15-Feb-2019_veh_nomaineffect.csv", (15, 15, 1955, 1317, 3369)),
    ],
)
def test_every_real_block(data, name, totals):
    contents = inspect_file(data / "klimbic-jbt" / name)
    sessions = contents.sessions()
    expected = pd.read_csv(data / "klimbic-jbt" / "expected_sessions.csv").query("file == @name")
    assert sessions["note"].isna().all()
    correct = pellets = 0
    for record, block in zip(sessions.index, expected.to_dict("records"), strict=True):
        header, columns = contents.raw.headers[record], contents.raw.columns(record)
        started = pd.to_datetime(f"{block['date']} {block['time']}", dayfirst=True)
        assert sessions.loc[record, ["animal", "started", "records"]].tolist() == [
            block["subject"],
            started,
            block["rows"],
        ]
        assert (len(columns), header["AC Comment"]) == (block["columns"], block["ac_comment"])
        counters = [int(header[key]) for key in ("Box Index", "Pellet Count", "Duration")]
        assert counters == [block["box"], block["pellet_count"], block["duration"]]
        for code in (0, 1, 2, 3, 4, 128, 255, 999):
            assert columns["Outcome"].matches([code]).sum() == block[f"outcome_{code}"]
        correct, pellets = correct + columns["Outcome"].matches([0]).sum(), pellets + counters[1]
    found = (
        len(sessions),
        sessions["animal"].nunique(),
        sessions["records"].sum(),
        correct,
        pellets,
    )
    assert found == totals


@pytest.mark.parametrize(
    ("name", "agree"),
    [("07-Oct-2014", True), ("23-Oct-2017", True), ("24-Mar-2017", True), ("01-Dec-2017", False)],
)
def test_real_pellet_counts_confirm_a_protocol_or_expose_it(data, read, name, agree):
    protocol = """
    format = "klimbic"
    [trials]
    skip = { column = "Outcome", yes = 4 }
    omitted = { column = "Outcome", yes = 2 }
    choice = { column = "Outcome", left = 0, right = [1, 3] }
    reward = { column = "Outcome", yes = 0 }
    [totals]
    rewards = "Pellet Count"
    """
    sessions = read((data / "klimbic-jbt" / f"{name}_Combined.csv").read_bytes(), protocol).sessions
    assert not sessions.empty
    assert (sessions["reason"].str.contains("Pellet Count") != agree).all()

import errno
import html
import io
import re
import zipfile

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flows.study.decisions import read_decisions, record_decision
from flows.study.folder import run_lock
from flows.study.zips import safe_name
from tests.flows.service.lab import outcomes, session_file, small_study
from tests.flows.studies import make_study, session_table

pytestmark = pytest.mark.usefixtures("in_process")

DOSED = """
name = "dosed"
format = "table"
[session]
animal = "animal"
date = "started"
keys = ["dose"]
[trials]
choice = "choice"
reward = "reward"
[factors]
dose = "dose"
group = "group"
"""


def upload(client, *files):
    return client.post("/studies/s/upload", files=[("files", file) for file in files])


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files:
            archive.writestr(name, data)
    return "day.zip", content.getvalue()


def as_file(name, *tables):
    return name, pd.concat(tables).to_csv(index=False).encode()


def test_a_zip_gets_a_verdict_for_each_file_while_a_run_holds_the_study(serve, tmp_path):
    study = small_study(tmp_path / "study")
    files = [
        ("../../R01.csv", session_file("R01", 1)[1]),
        ("day\\<i>.csv", session_file("R01", 1)[1]),
        ("resaved.csv", session_file("R01", 1)[1].replace(b"\n", b"\r\n")),
        as_file("short.csv", session_table("R02", "2026-03-01 10:00", trials=15)),
        ("__MACOSX/._R01.csv", b"clutter"),
        ("inner.zip", b""),
    ]
    with run_lock(study):
        page = upload(serve(study)("technician"), zipped(files), ("cut.zip", b"PK")).text
    assert outcomes(page) == [("cut.zip", "refused"), ("day.zip", "needs a look")]
    log = pd.read_csv(study.root / "uploads.csv")
    assert dict(zip(log["name"], log["outcome"], strict=True)) == {
        **dict.fromkeys(["R01.csv", "resaved.csv", "short.csv"], "accepted"),
        **{"_i_.csv": "already here", "inner.zip": "refused", "cut.zip": "refused"},
    }
    assert "15 choices, fewer than 20" in page and "1 file in it: A zip inside a zip" in page
    assert page.count(">R01</a>") == 1
    assert [path.parent.parent for path in tmp_path.rglob("R01.csv") if path.is_file()] == [
        study.raw
    ]
    assert set(log["who"]) == {"technician"}


def test_size_and_expansion_are_limited(serve, tmp_path):
    study = small_study(tmp_path / "study", "max_upload_mb = 0.1\nmax_unpacked_mb = 1")
    client = serve(study)("technician")
    assert upload(client, ("big.csv", b"0" * 200_000)).status_code == 413
    assert "unpacks to more than 1 MB" in upload(client, zipped([("a.csv", b"0" * 2_000_000)])).text
    assert client.post("/studies/s/upload", content=iter([b"no length"])).status_code == 411


def test_a_file_that_the_disk_cannot_hold_is_not_acknowledged(serve, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    study = small_study(tmp_path / "study")
    monkeypatch.setattr("os.fsync", full)
    page = upload(serve(study)("technician"), session_file("R01", 1)).text
    assert outcomes(page) == [("R01-1.csv", "refused")] and "No space" in page
    assert list(study.raw.glob("*/*")) == []


def test_the_grid_shows_a_gap_until_a_mistyped_id_is_corrected(serve, tmp_path):
    study = make_study(tmp_path / "study")
    browser = serve(study)
    client = browser("technician")
    sessions = [
        session_table(rat, f"2026-03-0{day} 10:00", seed=10 * day + n, trials=trials)
        for day, rats in ((1, ["007", "008", "009"]), (2, ["007", "008", "<b>9"]))
        for n, (rat, trials) in enumerate(zip(rats, (15, 40, 40), strict=True))
    ]
    upload(client, as_file("all.csv", *sessions))
    grid = client.get("/studies/s/").text
    assert "Missing on 2026-03-02: 009." in grid and ">Unknown ID</a>" in grid

    def decide(client, of, **form):
        page = client.get("/studies/s/rat", params={"animal": of}).text
        hidden = re.findall(r'name="(session|state)" value="(\w+)"', page)[:2]
        return client.post("/studies/s/decide", data=dict(hidden) | form)

    assert decide(client, "", action="rename", animal="9", reason="typo").status_code == 400
    assert decide(client, "008", action="exclude", reason=" ").status_code == 400
    assert decide(client, "008", action="exclude", reason="x", state="stale").status_code == 409
    decide(client, "", action="rename", animal="009", reason="typo")
    page = decide(client, "008", action="exclude", reason="=<jammed>", sure="yes").text
    assert "Excluded by technician: =&lt;jammed&gt;" in page
    assert "Missing on" not in client.get("/studies/s/").text
    assert list(read_decisions(study).renamed.values()) == ["009"]
    assert list(pd.read_csv(study.decisions)["who"]) == ["technician"] * 2


def test_nothing_that_a_technician_can_reach_names_a_group_or_a_dose(serve, tmp_path):
    animals = "animal,group\nA,lesion\nB,sham\nC,sham\nD,lesion\n"
    study = make_study(tmp_path / "study", animals=animals)
    (study.protocols / "dosed.toml").write_text(DOSED)
    client = serve(study)("technician")

    def dosed(rat, time, group, dose="cocaine", **how):
        return session_table(rat, f"2026-03-01 {time}", dose=dose, group=group, **how)

    mixed = dosed("D", "10:00", "lesion")
    mixed.loc[5, "group"] = "sham"
    first = as_file(
        "cocaine-day.csv",
        dosed("A", "10:00", "lesion"),
        dosed("A", "11:00", "lesion", seed=1),
        dosed("B", "10:00", "sham", "saline"),
        dosed("C", "10:00", "lesion"),
        mixed,
    )
    upload(client, first)
    record_decision(study, "exclude", "B", "an outlier among the sham rats", who="scientist")
    pages = [
        upload(client, ("again.csv", first[1]), ("odd.csv", b"A,lesion,cocaine\nB,sham,x\n")).text,
        client.get("/studies/s/").text,
        *(client.get("/studies/s/rat", params={"animal": rat}).text for rat in "ABCD"),
    ]
    (study.root / "animals.csv").write_text("animal,sex\nA,lesion\n")
    pages += [client.get("/studies/s/").text, upload(client, ("again.csv", first[1])).text]
    seen = html.unescape("".join(pages))
    assert re.findall("lesion|sham|cocaine|saline", seen) == []
    for said in ("another session", "by scientist.", "Line 167, 'group'", "mending"):
        assert said in seen


def test_a_verdict_tells_of_unused_columns_and_names_only_the_harmless(serve, tmp_path):
    study = make_study(tmp_path / "study")
    table = session_table("007", "2026-03-01 10:00", Notes="fine", cocaine_10mg=1)
    page = html.unescape(upload(serve(study)("technician"), as_file("day.csv", table)).text)
    assert "Not used: 'Notes' and 1 more." in page and "cocaine" not in page
    assert "'cocaine_10mg'" in pd.read_csv(study.root / "uploads.csv")["detail"].item()


@given(st.text() | st.text("./\\~: a"))
def test_any_name_becomes_one_visible_file_name(name):
    assert re.fullmatch(r"[^./\\~\0][^/\\\0:]*", safe_name(name))
    assert len(safe_name(name).encode()) <= 150

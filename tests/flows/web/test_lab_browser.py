"""A technician's bad day, in Chromium at a phone's width."""

import io
import re
import zipfile

import pandas as pd
import pytest
from playwright.sync_api import expect

from flows.study.intake import add_paths, take_inbox
from tests.flows.sessions_inline import LAB_DAYS, lab_study, run_sessions, settle
from tests.flows.studies import add_table, make_study, session_table

expect.set_options(timeout=30_000)


@pytest.fixture
def study(tmp_path):
    return lab_study(tmp_path / "study")


def choose(page, *files):
    chosen = [{"name": name, "mimeType": "text/csv", "buffer": content} for name, content in files]
    page.set_input_files("#files", chosen)


def upload(page, *files):
    with page.expect_navigation():
        choose(page, *files)


def tap(page, what):
    with page.expect_navigation():
        (page.get_by_role("button", name=what) if isinstance(what, str) else what).click()


def day(name):
    return name, (LAB_DAYS / name).read_bytes()


def fits_the_screen(page):
    """Only the grid may scroll sideways, and then within its own frame."""
    return page.evaluate(
        "[document.documentElement, ...document.querySelectorAll('.box, .session')]"
        ".every(part => part.scrollWidth <= part.clientWidth)"
    )


def test_two_sessions_of_one_rat_are_told_apart_and_settled(study, on_loopback):
    list(add_paths(study, [LAB_DAYS / "d1.csv"]))
    served = on_loopback(study)
    page = served.page()
    upload(page, day("d3_same_squad.csv"))
    expect(page.locator(".verdict h2")).to_have_text("d3_same_squad.csv: needs a look")
    own, other = page.locator(".session:has(.conflict)").all()
    for words in ("box 2", "% correct", "R02 usually runs in box 2"):
        expect(own).to_contain_text(words)
    expect(other).to_contain_text("box 3")
    assert fits_the_screen(page)
    page.reload()
    tap(page, own.get_by_role("button", name="This one is right"))
    expect(page.locator(".session:has(.conflict)")).to_contain_text("Another session is confirmed")
    page.go_back()
    expect(page.locator(".verdict h2")).to_have_text("d3_same_squad.csv: needs a look")
    tap(page, "It was R03")
    expect(page.locator(".session").first).to_contain_text("Corrected from R02 by technician.")
    assert fits_the_screen(page)
    sessions = settle(study).sessions
    assert set(sessions["status"]) == {"ok"} and set(sessions.query("animal == 'R03'")["box"]) == {
        "3"
    }
    assert len(pd.read_csv(study.root / "uploads.csv")) == 2

    colleague = served.page(name="colleague")
    colleague.goto(page.url)
    expect(colleague.get_by_text("Corrected from R02")).to_be_visible()
    expect(colleague.get_by_role("button", name="Undo")).to_have_count(0)
    tap(page, "Undo my correction")
    expect(page.locator("h1")).to_have_text("Rat R02")
    expect(page.locator(".tag.conflict")).to_have_count(1)


def test_exclude_asks_first_counts_once_and_survives_a_dropped_connection(study, on_loopback):
    page = on_loopback(study).page()
    page.context.set_offline(True)
    choose(page, day("d4_box4.csv"))
    expect(page.locator("#progress")).to_contain_text("The connection dropped")
    page.context.set_offline(False)
    tap(page, "Upload")
    tap(page, page.get_by_role("link", name="R01"))
    page.click("summary")
    page.fill("[name=reason]", "the feeder jammed " + "and" * 40)
    tap(page, "Exclude the session")
    expect(page.locator("h1")).to_have_text("Exclude this session of R01?")
    page.reload()
    assert not study.decisions.exists()
    # Two taps that both reach the server, as they do from a browser without scripts.
    page.evaluate(
        """() => Promise.all([1, 2].map(() => fetch(document.forms[1].getAttribute("action"),
        {method: "POST", body: new FormData(document.forms[1])})))"""
    )
    tap(page, "Yes, exclude it")
    expect(page.locator(".session")).to_contain_text("Excluded by technician: the feeder jammed")
    assert fits_the_screen(page)
    page.reload()
    assert list(pd.read_csv(study.decisions)["action"]) == ["exclude"]
    tap(page, "Undo my exclusion")
    expect(page.locator(".tag")).to_have_text("ok")


def test_a_cut_file_is_not_green_and_the_whole_one_mends_it(study, on_loopback):
    (study.inbox / "R03_psilocybin.xml").write_text("<psilocybin/>")
    take_inbox(study, 0)
    page = on_loopback(study).page()
    expect(page.locator(".refused")).to_contain_text("not a session file")
    assert "psilocybin" not in page.content()
    ambiguous = session_table("R01", "01/02/2026").to_csv(index=False).encode()
    upload(page, ("cut.csv", day("d2.csv")[1][:48219]), ("dates.csv", ambiguous))
    expect(page.locator(".verdict h2")).to_have_text(
        ["dates.csv: refused", "cut.csv: needs a look"]
    )
    expect(page.locator(".verdict")).to_contain_text(["Tell the scientist", "cut short"])
    assert "date_order" not in page.content() and fits_the_screen(page)
    upload(page, day("d2.csv"))
    expect(page.locator(".verdict h2")).to_have_text("d2.csv: accepted")
    expect(page.locator(".tag.ok")).to_have_count(8)


def test_a_corrected_export_replaces_the_earlier_file(tmp_path, on_loopback):
    study = make_study(tmp_path / "study")
    old = pd.concat(session_table(rat, "2026-03-02", seed=int(rat)) for rat in ("007", "008"))
    new = old.assign(reward=old["reward"].mask(old.index == 4, 1 - old["reward"]))
    add_table(study, "trials.csv", old)
    page = on_loopback(study).page()
    upload(page, ("trials.csv", new.to_csv(index=False).encode()))
    stale = page.context.new_page()
    stale.goto("/")
    other_offer = stale.locator("form", has_text="Keep the earlier file").first
    form = other_offer.evaluate("form => Object.fromEntries(new FormData(form))")
    tap(page, "Replace the earlier file")
    tap(page, "Yes, withdraw it")
    form |= {"action": "withdraw", "sure": "yes"}
    origin = {"Origin": stale.url.split("/studies")[0]}
    assert stale.request.post("/studies/s/files", form=form, headers=origin).status == 409
    assert list(settle(study).trials["reward"]) == list(new["reward"])
    tap(page, "Undo")
    newer = page.locator(".session", has_text="newer file").first
    tap(page, newer.get_by_role("button", name="This one is right"))
    assert list(settle(study).trials["reward"]) == list(new["reward"][:40])


@pytest.mark.parametrize(
    ("folder", "on_the_grid", "in_status"),
    [("undated", "day 2", "day-2"), ("own-count", "2026-12-29", "2026-12-29")],
)
def test_the_grid_and_status_agree(study, on_loopback, folder, on_the_grid, in_status):
    list(add_paths(study, [LAB_DAYS / folder]))
    page = on_loopback(study).page()
    expect(page.locator("#missing")).to_have_text(f"Missing on {on_the_grid}: R03.")
    expect(page.locator("td.missing")).to_have_count(1)
    missing = run_sessions(study).tables["missing_sessions"]
    assert missing[["animal", "expected"]].to_numpy().tolist() == [["R03", in_status]]


def test_no_fault_in_a_table_takes_down_the_upload_form(tmp_path, on_loopback):
    study = make_study(tmp_path / "study", '[sessions]\nfactor_table = "doses.csv"')
    (study.root / "doses.csv").write_text("animal,date,dose\n007,2026-03-02,1\n007,2026-03-03,2\n")
    add_table(study, "a.csv", *(session_table("007", f"2026-03-0{d}", seed=d) for d in (2, 4)))
    page = on_loopback(study).page()
    expect(page.locator("td.ok")).to_have_count(2)
    (study.root / "animals.csv").write_text("animal,sex\n007,lesion\n")
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("You can still upload")
    upload(page, ("b.csv", session_table("008", "2026-03-02").to_csv(index=False).encode()))
    expect(page.locator(".verdict")).to_contain_text("The file is kept")


DOSED = """
[session]
animal = "animal"
date = "started"
keys = ["dose"]
[trials]
choice = "choice"
reward = "reward"
[factors]
dose = "dose"
sex = "sex"
"""


def test_swapping_the_groups_changes_nothing_that_a_technician_sees(tmp_path, on_loopback):
    def seen(name, doses, sexes):
        """Two sessions have another rat's ID. Labels, files' names and one ID hold doses."""
        dose, sex = dict(zip("ABCD", doses, strict=True)), dict(zip("ABCD", sexes, strict=True))
        animals = "animal,dose,sex\n" + "".join(f"{r},{dose[r]},{sex[r]}\n" for r in "ABCD")
        study = make_study(tmp_path / name / "study", animals=animals)
        (study.protocols / "dosed.toml").write_text(DOSED)
        sessions = [(rat, rat, "2026-03-01 10:00") for rat in "ABCD"]
        sessions += [("A", "A", "2026-03-02 10:00"), ("B", "A", "2026-03-02 11:00")]
        sessions += [("C", "C", "2026-03-02 10:00"), ("D", f"D_{dose['D']}", "2026-03-02 10:00")]
        sessions += [("C", "C", "2026-03-03 10:00"), ("D", "C", "2026-03-03 10:00")]
        members = {}
        for seed, (rat, typed, start) in enumerate(sessions):
            table = session_table(typed, start, seed=seed, dose=dose[rat], sex=sex[rat])
            members[f"{dose[rat]}/{dose[rat]}_{seed}.csv"] = table.to_csv(index=False)
        for seed, own in enumerate(doses[:1] + tuple(sorted({*doses} - {doses[0]})), 20):
            members[f"{own}.csv"] = session_table("A", seed=seed).to_csv(index=False)
        members[f"{dose['A']}.xml"] = f"<{dose['A']}/>"
        with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
            for member in sorted(members):
                archive.writestr(member, members[member])
        page = on_loopback(study).page()
        upload(page, ("Monday.zip", content.getvalue()))
        pages = []
        for address in (page.url, "/", *(f"/studies/s/rat?animal={rat}" for rat in [*"ABCD", ""])):
            html = page.request.get(address).text()
            # Handles are random, and say nothing.
            pages.append(re.sub(r'value="[0-9a-f ]{20,}"', "", html))
        return pages

    one = seen("one", ("saline", "saline", "cocaine", "cocaine"), "FFMM")
    other = seen("other", ("cocaine", "saline", "saline", "cocaine"), "MFFM")
    assert "".join(one).splitlines() == "".join(other).splitlines()
    assert not re.search("saline|cocaine", "".join(one))
    assert one[0].count(">conflict<") == 4 and "Unknown ID" in one[0]

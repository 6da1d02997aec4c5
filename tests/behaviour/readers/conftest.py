"""Small files in each format, written here without any of the code under test."""

import pytest

from behaviour.protocols.load import load_protocol, parse_protocol
from behaviour.readers.file import read_file


@pytest.fixture(scope="session")
def data(shared):
    return shared / "data" / "behaviour"


@pytest.fixture(scope="session")
def save(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")

    def save(content, name="day.csv"):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return folder / name

    return save


@pytest.fixture(scope="session")
def read(save):
    """Read text or bytes as a file, with protocols given as TOML or by name."""

    def read(content, *protocols, name="day.csv", **options):
        loaded = [parse_protocol(p) if "=" in p else load_protocol(p) for p in protocols]
        return read_file(save(content, name), loaded, **options)

    return read


@pytest.fixture(scope="session")
def medpc():
    def session(subject="R1", program="PRL", date="03/01/24", per_row=5, **variables):
        lines = [f"Start Date: {date}", f"End Date: {date}", f"Subject: {subject}", "Group: 0"]
        lines += ["Box: 1", "Start Time:  9:31:20", "End Time: 10:01:00", f"MSN: {program}"]
        for name, value in variables.items():
            if not isinstance(value, list):
                lines.append(f"{name}: {value:11.3f}")
                continue
            lines.append(f"{name}:")
            for at in range(0, len(value), per_row):
                lines.append(f"{at:6}:" + "".join(f"{v:13.3f}" for v in value[at : at + per_row]))
        return "\n\r\r\n" + "\r\n".join(lines) + "\r\n"

    return session


@pytest.fixture(scope="session")
def klimbic():
    def block(rows, subject="R1", pellets=0, title="PRL", end=("-1,150,0,0,0,0", "ENDDATA")):
        lines = ["STARTDATA", "KLIMBIC OUTPUT FILE", "Date,01-Mar-2024", "Time,10:6", ""]
        lines += [f"Session Title,{title} ", f"Subject Id,{subject}", "Day Table,PRL_R"]
        lines += [f"Pellet Count,{pellets}", "AC Comment,,plan", "Trials,Banked", "Trial,1,2", ""]
        lines += ["Trials", "", ",,Stage (5),Stage (5),Stage (5),Stage (9),"]
        lines += ["Trial,,,,Count :-,,", "Ref,Outcome,Entry,Exit,Touch,Entry,"]
        return "\r\n".join([*lines, *(f"{row}," for row in rows), *end]) + "\r\n"

    return block


@pytest.fixture(scope="session")
def abet_events():
    def export(events, shutdown=True):
        lines = ["Name,Value", "Schedule,Bandit v2", "Date/Time,03/01/2024 9:00:00 a.m."]
        lines += ["Animal ID,007", "Schedule_Start_Time,2024-01-03T09:00:02.5", "", "-" * 10]
        pairs = ",".join(f"Arg{n}_Name,Arg{n}_Value" for n in range(1, 6))
        lines += [f"Evnt_Time,Evnt_ID,Evnt_Name,Item_Name,Alias_Name,Group_ID,Num_Args,{pairs}"]
        last = [(999, "Schedule Shutdown", "(SYSTEM)")] * shutdown
        for time, kind, item, *argument in [*events, *last]:
            cells = [time, 1, f"{kind} Event", f'"{item}"', "", 0, 0, *argument]
            lines.append(",".join(map(str, cells + [""] * (17 - len(cells)))))
        return "\n".join(lines) + "\n"

    return export

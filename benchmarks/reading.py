"""Reading time: growth with size, a day's export, and MED-PC beside other Python readers.

    RODENT_PHENO_SHARED=<folder of public data> python benchmarks/reading.py [--quick]

The peers are used if they can be imported (`pip install neuroconv MPCdata xlsxwriter`). We know
of no packaged Python reader for K-Limbic or ABET II exports. All times are CPU seconds, the least
of several runs, once the program is loaded.
"""

import argparse
import gzip
import importlib.util
import os
import re
import runpy
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from behaviour.protocols.load import load_protocol, parse_protocol
from behaviour.readers.file import read_file
from behaviour.readers.inspection import inspect_file
from behaviour.readers.sessions import read_files
from behaviour.tasks.reversal.measures import measures

# The real K-Limbic, MED-PC and raw ABET II files are of other tasks. These protocols give them
# the decoding work of a reversal session; the trials themselves mean nothing.
KLIMBIC = """
format = "klimbic"
[trials]
skip = { column = "Outcome", yes = 4 }
omitted = { column = "Outcome", yes = 2 }
choice = { column = "Outcome", left = 0, right = [1, 3] }
reward = { column = "Outcome", yes = 0 }
response_time = { start = "Stage (5) Entry", end = "Stage (5) Exit" }
"""
MEDPC = """
format = "medpc"
medpc = { encoding = "code+time", array = "B", length = "Z" }
events = { start = [1, 2] }
trials = { choice = { left = 1, right = 2 }, reward = { yes = 3 } }
"""
ABET_EVENTS = """
format = "abet-events"
session = { animal_in_file_name = ".+" }
events = { start = "Display Images", end = "Next trial" }
[trials]
choice = { left = "Correct", right = "Incorrect" }
reward = { yes = "Feeder #1" }
response_time = { start = "Display Images", end = ["Correct", "Incorrect"] }
"""


def cpu_seconds(work, repeats):
    times = []
    for _ in range(repeats + 1):  # the first run also loads code
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times[1:])


def more_sessions(text, copies):
    return text * copies


def more_animals(text, copies):
    header, rows = text.split("\n", 1)
    return header + "\n" + "".join(re.sub(r"(?m)^(?=.)", f"{n}-", rows) for n in range(copies))


def more_events(text, copies):
    def later(start_s):
        pattern = r"(?m)^[\d.]+|(?<=<Time>)[\d.]+"
        return re.sub(pattern, lambda time: f"{float(time[0]) + start_s:.3f}", events)

    parts = re.split(r"</?DataEntries>", text)
    events = parts[len(parts) // 2]
    longer = "".join(later(2000 * n) for n in range(copies))
    return f"{parts[0]}<DataEntries>{longer}</DataEntries>{parts[2]}" if parts[1:] else longer


CASES = (
    ("K-Limbic, a day", "klimbic-jbt/15-Feb-2019_veh_nomaineffect.csv", KLIMBIC, more_sessions),
    ("MED-PC, a day", "medpc-multi-subject/medpc_data_example", MEDPC, more_sessions),
    ("ABET II events, CSV", "abet-raw/pd_session1.csv", ABET_EVENTS, more_events),
    ("ABET II events, XML", "abet-raw/pd_session.xml", ABET_EVENTS, more_events),
    (
        "ABET II report",
        "abet-report-location-reversal/W LD Data 11.08 All_processed.csv",
        "abet-location-reversal",
        more_sessions,
    ),
    ("Table", "rat-touchscreen-prl-izquierdo/trials.csv.gz", "izquierdo", more_animals),
)


def growth(data, folder, copies, repeats):
    for label, name, keys, enlarge in CASES:
        protocols = [parse_protocol(keys) if "=" in keys else load_protocol(keys)]
        content = (data / name).read_bytes()
        text = (gzip.decompress(content) if name.endswith(".gz") else content).decode("utf-8-sig")
        row = {"file": label}
        for size in (1, copies):
            path = folder / f"copies{size}"
            path.write_bytes(enlarge(text, size).encode())
            found = read_file(path, protocols)
            assert "failed" not in set(found.sessions["status"]), found.sessions["reason"].max()
            row[f"trials x{size}"] = len(found.trials)
            row[f"s x{size}"] = cpu_seconds(lambda p=path, k=protocols: read_file(p, k), repeats)
        assert row[f"trials x{copies}"] == copies * row["trials x1"]
        yield row | {"growth (1 = linear)": row[f"s x{copies}"] / row["s x1"] / copies}


def peers(path, contents):
    """Functions that read every array of every session, and return the sum of the values."""
    if spec := importlib.util.find_spec("neuroconv"):
        # Its parser is one module; the rest of the package is not needed to run it.
        helpers = Path(spec.origin).parent / "datainterfaces/behavior/medpc/medpc_helpers.py"
        read_session = runpy.run_path(helpers)["_read_medpc_file"]
        wanted = [
            ({name: {"name": name, "is_array": True} for name in contents.columns(n)}, animal)
            for n, animal in enumerate(contents.animals)
        ]
        yield (
            "neuroconv",
            lambda: sum(
                values.sum()
                for arrays, animal in wanted
                for values in read_session(path, arrays, {"Subject": animal}, "Start Date").values()
            ),
        )
    if importlib.util.find_spec("MPCdata"):
        from MPCdata import parse_MPC

        def mpcdata():
            sessions = parse_MPC(path)
            sessions = sessions if isinstance(sessions, list) else [sessions]
            return sum(np.sum(values) for s in sessions for values in s.ArrayVars.values())

        yield "MPCdata", mpcdata


def beside_peers(data, repeats):
    for name in (CASES[1][1], "medpc-rat-rule-reversal/2023-07-13_11h11m_Subject LSDB04.txt"):
        path = data / name
        contents = inspect_file(path).raw
        arrays = [c for n in range(len(contents.animals)) for c in contents.columns(n).values()]
        total = sum(array.numbers(".").sum() for array in arrays)
        ours = cpu_seconds(lambda p=path: inspect_file(p), repeats)
        for peer, read in peers(path, contents):
            theirs = cpu_seconds(read, repeats)
            row = {"file": path.name[-18:], "peer": peer, "same values": np.isclose(read(), total)}
            yield row | {"ours s": ours, "peer s": theirs, "peer / ours": theirs / ours}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    copies, repeats = (2, 1) if parser.parse_args().quick else (10, 5)
    data = Path(os.environ["RODENT_PHENO_SHARED"]) / "data" / "behaviour"
    with tempfile.TemporaryDirectory() as folder:
        tables = [
            list(growth(data, Path(folder), copies, repeats)),
            list(beside_peers(data, repeats)),
        ]
    for rows in tables:
        print(pd.DataFrame(rows).round(4).to_string(index=False) if rows else "No peers.", "\n")
    path = data / CASES[-1][1]
    trials = read_files([path], [load_protocol("izquierdo")]).trials
    seconds = cpu_seconds(lambda: measures(trials), repeats)
    print(f"Measures of {len(trials):,} trials: {seconds:.3f} s")
    parse = cpu_seconds(lambda: pd.read_csv(path), repeats)
    print(f"For scale, pandas.read_csv of that table, with no decoding or checks: {parse:.3f} s")


if __name__ == "__main__":
    main()

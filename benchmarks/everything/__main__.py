"""Times each feature through each interface, on small and large inputs, with peak memory.

    python -m benchmarks.everything [--quick] [--only PART...] [--keep FOLDER]

Small is the thesis's 48 rats and 288 sessions, each in a K-Limbic file of its own; large is ten
times that. Times are wall seconds with every core in use, once the kernels are compiled. Memory
is the peak of all the processes together, with shared pages counted once. The imaging part needs
the SIGMA atlas in RODENT_PHENO_SHARED.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.everything import commands, extras, flows, library, web
from benchmarks.everything.inputs import make_inputs

PARTS = {
    "commands": commands.run,
    "python": library.run,
    "flow": flows.run,
    "web": web.run,
    "extras": extras.run,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="check that it runs")
    parser.add_argument("--only", nargs="+", choices=[*PARTS, "imaging"])
    parser.add_argument("--keep", type=Path, help="keep the inputs and studies in this folder")
    asked = parser.parse_args()
    wanted = asked.only or [*PARTS, "imaging"]
    with TemporaryDirectory() as temporary:
        folder = (asked.keep or Path(temporary)).resolve()
        for name in (name for name in PARTS if name in wanted):
            sizes = [make_inputs(folder, rats) for rats in ((16, 24) if asked.quick else (48, 480))]
            print(f"\n{name:<34}" + "".join(f"{size.rats:>14} rats" for size in sizes), flush=True)
            for feature, *costs in zip_features(PARTS[name], sizes):
                print(f"{feature:<34}" + "".join(f"{cost!s:>19}" for cost in costs), flush=True)
        if "imaging" in wanted:
            flows.run_imaging(folder, quick=asked.quick)


def zip_features(part, sizes):
    for row in zip(*map(part, sizes), strict=True):
        yield row[0][0], *(cost for _, cost in row)


if __name__ == "__main__":
    main()

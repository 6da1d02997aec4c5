"""A whole format: the line "TOY" and an animal, then a letter and a digit for each trial."""

import numpy as np

from behaviour.readers.file_format import FileFormat, RawFile
from behaviour.readers.rows import SheetRows
from behaviour.readers.sheet import sheet_of_rows

NAMES = ("side", "paid")


def read(file):
    if not file.text.startswith("TOY"):
        return None
    _, animal, *trials = file.text.split()
    sheet, rows = sheet_of_rows(map(list, trials)), np.arange(len(trials))
    raw = SheetRows(np.zeros_like(rows), rows + 2, [{}], sheet, rows, [NAMES])
    return RawFile(
        animals=[animal],
        started=[""],
        programs=[("",)],
        sizes=[len(trials)],
        headers=[{}],
        rows=lambda protocol, records: raw,
        columns=lambda record: {name: raw.column(name) for name in NAMES},
    )


TOY = FileFormat(name="toy", read=read)

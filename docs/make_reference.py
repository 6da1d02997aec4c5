"""Writes commands.md, settings.md and tables.md from the code: `python docs/make_reference.py`."""

from pathlib import Path
from typing import Literal, get_args, get_origin

from flows.cli.app import app
from flows.study.settings.file import as_toml, default_of, plain_fields, sections
from flows.study.settings.study import THESIS
from flows.study.tables.catalogue import TABLES

NOTICE = "<!-- Written by docs/make_reference.py. Edit the code, then run `make docs`. -->"


def row(*cells):
    return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"


def commands_page():
    generated = app.generate_docs(output_format="markdown")
    listed = generated[generated.index("**Commands for a study**") :].rstrip()
    opening = (
        "Tables go to standard output, and messages to standard error. The exit status is 0 when "
        "all went well,\n1 when something failed or waits for a decision, and 2 for a mistyped "
        "command."
    )
    return f"{NOTICE}\n# Commands\n\n{opening}\n\n{listed}\n"


def settings_page():
    lines = [
        NOTICE,
        "# Settings",
        "",
        "Every setting of `study.toml`. `rodent-pheno init` writes them all, commented out.",
        'The third column is the default under `preset = "thesis"`, where it differs.',
    ]
    for name, model, repeated in sections():
        preset = THESIS
        for part in filter(None, name.split(".")):
            preset = preset.get(part, {})
        heading = f"`[[{name}]]`" if repeated else f"`[{name}]`" if name else "Top of the file"
        summary = " ".join(model.__doc__.split("\n\n")[0].split())
        lines += ["", f"## {heading}", "", summary, ""]
        lines += [row("Setting", "Default", "Thesis", "Meaning"), "|---|---|---|---|"]
        for key, field in plain_fields(model).items():
            default = default_of(field)
            unset = "required" if field.is_required() else "unset"
            example = f" For example `{as_toml(field.examples[0])}`." if field.examples else ""
            if get_origin(field.annotation) is Literal and len(get_args(field.annotation)) > 1:
                example += f" One of {', '.join(map(shown, get_args(field.annotation)))}."
            lines.append(
                row(
                    f"`{key}`",
                    unset if default is None else f"`{as_toml(default)}`",
                    "" if key not in preset else shown(preset[key]),
                    field.description + example,
                )
            )
    return "\n".join(lines) + "\n"


def shown(value):
    return "unset" if value is None else f"`{as_toml(value)}`"


def tables_page():
    lines = [
        NOTICE,
        "# Tables",
        "",
        "Each table in `results/` is written as CSV (UTF-8, missing is `NA`) and as Parquet,",
        "and is described in `datapackage.json`. A study has the tables that its inputs give",
        "rise to. Read `animal` as text, or `007` becomes 7:",
        '`read.csv(file, colClasses = c(animal = "character"))`.',
        "In the CSV files alone, text that a spreadsheet would run as a formula starts with `'`.",
    ]
    for table in TABLES.values():
        key = ", ".join(f"`{name}`" for name in table.key)
        lines += ["", f"## {table.name}", "", f"{table.description} Key: {key}.", ""]
        lines += [row("Column", "Type", "Meaning"), "|---|---|---|"]
        for column in table.columns:
            kind = column.type + (", optional" if column.optional else "")
            lines.append(row(f"`{column.name}`", kind, column.description))
        if table.own_columns:
            lines.append(row("others", "", table.own_columns))
    return "\n".join(lines) + "\n"


PAGES = {"commands.md": commands_page, "settings.md": settings_page, "tables.md": tables_page}

if __name__ == "__main__":
    for file, page in PAGES.items():
        Path(__file__).with_name(file).write_text(page(), encoding="utf-8")

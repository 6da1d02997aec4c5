"""Sets what was planted in a simulated study beside what its statistics found."""

from collections.abc import Mapping, Sequence
from itertools import product
from math import nan, prod

import pandas as pd

from flows.engine.report_content import Block, ReportSection, Text, listing
from flows.study.planted import PlantedEffect

FALSE_DISCOVERY_RATE = 0.05


def planted_section(
    effects: Sequence[PlantedEffect], tables: Mapping[str, pd.DataFrame]
) -> ReportSection:
    notice = "These data are simulated. No animal was involved, and nothing here is a finding."
    blocks: list[Block] = [Text(text=notice, warning=True)]
    if "anova" in tables:
        caption = (
            "What was planted, and what the default analyses found. An effect is found if its "
            f"FDR-adjusted p is below {FALSE_DISCOVERY_RATE}. Sizes are on the test scale."
        )
        blocks.append(listing(compare_planted(effects, tables), caption))
        if len(others := unplanted_findings(effects, tables["anova"])):
            caption = "What those analyses also found, in parameters that nothing was planted in"
            blocks.append(listing(others, caption))
    return ReportSection(title="Simulated data", blocks=blocks, leading=True)


def compare_planted(
    effects: Sequence[PlantedEffect], tables: Mapping[str, pd.DataFrame]
) -> pd.DataFrame:
    rows = []
    for effect in effects:
        test = _rows_of(effect, tables["anova"]).reset_index(drop=True).reindex([0]).iloc[0]
        rows.append(
            {
                "effect": effect.what,
                "outcome": effect.outcome,
                "term": effect.term.replace(":", " × "),
                "planted": effect.size,
                "estimated": _estimate(effect, _rows_of(effect, tables["marginal_means"])),
                "F": test["statistic"],
                "p": test["p.value"],
                "adjusted p": test["adj.p.value"],
                "found": bool(test["adj.p.value"] < FALSE_DISCOVERY_RATE),
            }
        )
    return pd.DataFrame(rows)


def unplanted_findings(effects: Sequence[PlantedEffect], anova: pd.DataFrame) -> pd.DataFrame:
    """Measures are left out, since one planted parameter moves many of them."""
    planted = pd.MultiIndex.from_tuples([(e.analysis, e.outcome) for e in effects if e.size])
    analyses = {each.analysis for each in effects if each.analysis.endswith("parameters")}
    rows = anova[anova["analysis"].isin(analyses) & (anova["adj.p.value"] < FALSE_DISCOVERY_RATE)]
    rows = rows[~pd.MultiIndex.from_frame(rows[["analysis", "outcome"]]).isin(planted)]
    shown = rows[["analysis", "outcome", "term", "p.value", "adj.p.value"]]
    return shown.rename(columns={"p.value": "p", "adj.p.value": "adjusted p"})


def _rows_of(effect: PlantedEffect, table: pd.DataFrame) -> pd.DataFrame:
    wanted = {"analysis": effect.analysis, "outcome": effect.outcome, "term": effect.term}
    return table[(table[list(wanted)] == pd.Series(wanted)).all(axis="columns")]


def _estimate(effect: PlantedEffect, means: pd.DataFrame) -> float:
    mean_of = means[means["by"].isna()].set_index("level")["link.estimate"]
    cells = product(*(weights.items() for weights in effect.weights.values()))
    return sum(
        prod(weight for _, weight in cell) * mean_of.get(":".join(name for name, _ in cell), nan)
        for cell in cells
    )

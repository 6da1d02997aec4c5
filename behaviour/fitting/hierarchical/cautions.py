"""What to tell a user of results that cannot be trusted."""

import pandas as pd


def failure_message(model: str, reason: str) -> str:
    return (
        f"{model} did not converge: {reason}. Do not report its estimates. Try more draws, or fix "
        "a parameter that the data say little about."
    )


def doubts(comparison: pd.DataFrame) -> list[str]:
    """A sentence on each way of comparing that is not reliable for some model."""
    methods = {"bridge_reliable": "Bridge sampling", "loo_reliable": "Leave-one-out"}
    return [
        f"{method} is not reliable for {', '.join(models)}, so do not rank by it."
        for column, method in methods.items()
        if len(models := comparison.loc[~comparison[column], "model"])
    ]

"""What a report says about the reward task, beyond what it says of every task."""

import pandas as pd

from behaviour.plots.style import Plot
from behaviour.tasks.record import Tables, TaskSection
from behaviour.tasks.reward import plots

_ERROR_BARS = "Means ± one standard error between animals."


def describe(tables: Tables) -> list[TaskSection]:
    writers = (
        ("measures", "value", _response_bias),
        ("preceding_trial", "arcsine", _preceding),
        ("surrogate_bias", "log_b", _surrogates),
        ("policy_compression", "inefficiency", _compression),
    )
    return [
        write(tables[name])
        for name, needed, write in writers
        if name in tables and tables[name][needed].notna().any()
    ]


def _response_bias(measures: pd.DataFrame) -> TaskSection:
    shown = measures[measures["measure"].isin(plots.COURSE_MEASURES)]
    caption = f"Response bias and discrimination, block by block. {_ERROR_BARS}"
    plot = Plot("reward_course", caption, plots.plot_course, {"measures": shown})
    return TaskSection(
        "Response bias",
        "log b is above 0 when an animal leans toward the response that pays more often, and log d "
        "is how well it tells the stimuli apart. A lower log b with the same log d points to a "
        "blunted response to reward, and not to a perceptual deficit.",
        [plot] if len(shown) else [],
        methods="In the probabilistic reward task, response bias (log b) and discriminability "
        "(log d) were computed for each block and session, with 0.5 added to each count.",
    )


def _preceding(table: pd.DataFrame) -> TaskSection:
    caption = f"Rich responses, by the trial before. {_ERROR_BARS}"
    return TaskSection(
        "The preceding trial",
        "How often an animal made the rich response straight after a correct trial, by that "
        "trial's stimulus and whether it was rewarded. The tests are with the other statistics.",
        [Plot("reward_preceding", caption, plots.plot_preceding, {"table": table})],
        methods="The proportion of rich responses after a correct trial was computed over each "
        "animal's sessions, by the preceding and the current stimulus, and arcsine-transformed "
        "(arcsin √p). Trials after a reward and after none were analysed separately "
        "(Kangas et al. 2024).",
    )


def _surrogates(table: pd.DataFrame) -> TaskSection:
    whole = table[table["position"].isna()].dropna(subset="log_b")
    inside = whole["log_b"].between(whole["surrogate_low"], whole["surrogate_high"])
    count = table["n_surrogates"].iloc[0]
    by_group = whole.groupby("group").agg(
        fits=("log_b", "size"), real=("log_b", "mean"), surrogate=("surrogate_log_b", "mean")
    )
    caption = f"Left: each fit, with the line on which the two agree. Right: {_ERROR_BARS.lower()}"
    return TaskSection(
        "Surrogate response bias",
        f"Each fit of the main model played its animal's sessions {count} times. The real log b "
        f"lies within the central 95% of the surrogates' for {inside.sum()} of {len(whole)} fits. "
        "The fits were made to these same responses, so a model that suits them should miss "
        "hardly any, and should follow the bias from block to block.",
        [Plot("reward_surrogates", caption, plots.plot_surrogates, {"table": table})],
        {"Mean log b": by_group.reset_index()},
        methods=f"From each animal's estimates, {count} surrogate data sets were simulated on its "
        "own sequence of stimuli, and their response bias was compared with the animal's.",
    )


def _compression(table: pd.DataFrame) -> TaskSection:
    pays = tuple(table[["rich_probability", "lean_probability"]].iloc[0].tolist())
    caption = (
        "Left: each session against the reward-complexity frontier. Right: its distance below "
        "the frontier, with a least-squares line for each group."
    )
    return TaskSection(
        "Policy compression",
        "Policy complexity is how much a session's responses say about its stimuli. The frontier "
        f"is the most reward that a complexity allows when correct responses pay {pays[0]:.0%} and "
        f"{pays[1]:.0%} of the time, and inefficiency is how far a session falls short of it. "
        "A lucky session can lie above the frontier; expected_inefficiency leaves that luck out.",
        [Plot("reward_frontier", caption, plots.plot_frontier, {"table": table, "pays": pays})],
        methods="Policy complexity was the mutual information of stimulus and response in each "
        "session, as its posterior mean with 0.1 added to each count. Inefficiency was the highest "
        "reward rate possible at that complexity less the rate obtained (Bari et al. 2025).",
    )

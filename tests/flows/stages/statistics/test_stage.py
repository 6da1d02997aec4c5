"""The statistics stage on tables written by hand, with effects planted in them."""

import re
import tomllib
from contextlib import contextmanager
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

from behaviour.errors import InputError
from behaviour.statistics.analysis import analyse
from flows.stages.run import open_run, run_stage
from flows.stages.statistics import defaults, plan, report
from flows.study.decisions import record_decision
from flows.study.settings.statistics import Correlation, ModelAnalysis
from flows.study.settings.study import Settings
from tests.flows.studies import make_study

ANIMALS = pd.DataFrame(
    {
        "animal": [f"{i:03}" for i in range(16)],
        "sex": ["female", "male"] * 8,
        "litter": np.repeat([*"abcd"], 4),
        "weight": np.random.default_rng(0).integers(250, 400, 16),
    }
)
OF_LITTERS = "(1 | litter:timepoint) + (1 | litter:sex) + (1 | litter:sex:timepoint)"
DESIGN = """
workers = 1
[design]
factors = ["sex", "stress"]
[[timepoints]]
name = "pre"
factors = { stress = "none" }
[[timepoints]]
name = "post"
factors = { stress = "after" }
"""


def grid(**columns):
    columns = {"animal": ANIMALS.animal, "timepoint": ["pre", "post"], **columns}
    return pd.DataFrame(product(*columns.values()), columns=list(columns))


def result_tables():
    """κ rises in females after stress. Rat 000's first session and first scans are excluded."""
    rng = np.random.default_rng(1)

    def noisy(rows):
        return rng.normal(size=len(rows)) + rng.normal(size=16)[rows.animal.astype(int)]

    def with_status(rows, key, number):
        rows[key] = rows.animal + rows.timepoint + rows[number].astype(str)
        return rows.assign(status=np.where(rows[key] == "000pre1", "excluded", "ok"))

    sessions = with_status(grid(session=[1, 2], task=["reversal"]), "session_id", "session")
    sessions["dose"] = sessions.session.map({1: "vehicle", 2: "high"})
    measures = sessions.drop(columns=["status", "dose"]).merge(
        pd.DataFrame({"measure": "win_stay", "block": pd.array([None, 1], "Int64")}), how="cross"
    )
    scans = with_status(grid(run=[1, 2]), "scan", "run")
    pairs = {"region_a": ["prelimbic"], "region_b": ["amygdala", "cingulate"]}
    connectivity = grid(
        run=[1, 2], kind=["correlation", "partial"], side_a=["both", "left"], **pairs
    )
    connectivity = connectivity.merge(scans.drop(columns="status"))
    fits = {"role": "thesis", "model": "ql4", "method": "grid", "unit": "session"}
    parameters = pd.concat(
        [
            grid(parameter=["kappa", "alpha"])
            .assign(**fits)
            .assign(role="main", method="map", unit="timepoint"),
            grid(parameter=["kappa"], session=[1, 2]).assign(**fits),
        ],
        ignore_index=True,
    )
    is_rate = parameters.parameter == "alpha"
    raised = (parameters.animal.astype(int) % 2 == 0) & (parameters.timepoint == "post")
    # Large, since four litters leave its test 3 degrees of freedom.
    estimates = np.where(is_rate, expit(noisy(parameters)), noisy(parameters) + 15 * raised)
    return {
        "sessions": sessions,
        "measures": measures.assign(value=noisy(measures)),
        "scans": scans,
        "connectivity": connectivity.assign(side_b=connectivity.side_a, z=noisy(connectivity)),
        "parameters": parameters.assign(
            fit_id=parameters.index.astype(str),
            task="reversal",
            estimate=estimates,
            scale=np.where(is_rate, "logit", "identity"),
            at_bound=parameters.index < 3,
        ),
    }


@contextmanager
def run_of(study, tables=("sessions", "measures", "scans", "connectivity", "parameters")):
    with open_run(study) as run:
        run.tables.update({name: t for name, t in result_tables().items() if name in tables})
        yield run


def study_in(folder, settings=""):
    return make_study(folder / "study", DESIGN + settings, ANIMALS.to_csv(index=False))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    study = study_in(tmp_path_factory.mktemp("plans"))
    record_decision(study, "exclude", "015", "ill", who="vet")
    rows = grid().assign(preference=[f"0,{i + 40}" for i in range(32)])
    rows.rename(columns=str.title).to_csv(study.root / "sucrose.csv", sep=";", index=False)
    rows.replace({"007": "7"}).to_csv(study.root / "mistyped.csv", index=False)
    with run_of(study) as run:
        yield run


def job_of(run, **settings):
    return plan.model_jobs(run, ModelAnalysis(name="test", **settings))[0]


def fitted(job):
    return analyse(job.rows, job.analysis).tables


def dutilleul_df(x, y, litters):
    """From each variable's full covariance matrix, with the variances of a one-way ANOVA."""
    same, centring = np.equal.outer(*[np.asarray(litters, object)] * 2), np.eye(16) - 1 / 16

    def covariance(values):
        by_litter = np.asarray(values).reshape(4, 4)
        within = by_litter.var(axis=1, ddof=1).mean()
        between = max(by_litter.mean(axis=1).var(ddof=1) - within / 4, 0)
        return centring @ (within * np.eye(16) + between * same) @ centring

    a, b = covariance(x), covariance(y)
    return np.trace(a) * np.trace(b) / np.trace(a @ b) - 1


def words_of(result):
    blocks = [block for section in result.sections for block in section.blocks]
    return " ".join(block.text for block in blocks if block.kind == "text")


def test_a_study_with_nothing_declared_finds_the_planted_effect_once(tmp_path):
    study = study_in(tmp_path)
    with run_of(study, ["parameters"]) as run:
        result = run_stage("statistics", run)
    assert not result.problems
    tests = result.tables["anova"].set_index(["analysis", "outcome", "term"]).sort_index()
    assert tests.loc[("parameters", "kappa", "sex:stress"), "adj.p.value"] < 0.001
    assert tests.loc[("parameters", "alpha"), "adj.p.value"].min() > 0.05
    assert list(tests.loc["parameters-thesis-method", "den.df"]) == [14, 46, 46]
    means = result.tables["marginal_means"].query("outcome == 'alpha' and term == 'stress'")
    assert list(means.level) == ["none", "after"] and means["conf.high"].between(0, 1).all()
    assert len(pd.read_csv(result.files["analyses/parameters/data.csv"])) == 64
    assert "lmer(value ~ sex * stress" in result.files["analyses/parameters/analysis.R"].read_text()
    assert "figures/parameters-means.png" in result.files
    for phrase in ("confounded with time", "on a bound: 3", "same conclusion in"):
        assert phrase in words_of(result)
    assert f"(1 | animal) + {OF_LITTERS} with Kenward-Roger" in result.methods[0]

    with run_of(study, ["parameters"]) as run:
        run_stage("statistics", run)
        assert run.runner.computed == []


def test_declared_analyses_use_compulsivity_and_a_faulty_one_stops_no_other(tmp_path):
    study = study_in(
        tmp_path,
        """
        [statistics.compulsivity]
        table = "shocks.csv"
        [[statistics.analyses]]
        name = "groups"
        table = "parameters"
        timepoint = "pre"
        where = { method = "map" }
        formula = "kappa ~ compulsivity"
        [[statistics.analyses]]
        name = "typo"
        table = "measures"
        formula = "sexx"
        [[statistics.correlations]]
        name = "links"
        method = "pearson"
        x = { table = "parameters", outcomes = ["kappa"], timepoint = "post" }
        y = { table = "connectivity", timepoint = "pre" }
        """,
    )
    shocks = grid(timepoint=["post"], session=[1, 2]).drop(columns="timepoint")
    shocks.assign(shocks=shocks.animal.astype(int) % 3 * 8).to_csv(
        study.root / "shocks.csv", index=False
    )
    with run_of(study) as run:
        result = run_stage("statistics", run)
    (problem,) = result.problems
    assert problem.subject == "analysis typo" and "Did you mean 'sex'" in problem.reason
    assert list(result.tables["marginal_means"].level) == ["low", "medium", "high"]
    assert "6 low, 5 medium and 5 high" in result.methods[0]
    assert [a.formula for a in defaults.default_analyses(run)][:2] == [
        None,
        "compulsivity * timepoint",
    ]

    tables = result_tables()
    kappa = tables["parameters"].query(
        "role == 'main' and parameter == 'kappa' and timepoint == 'post'"
    )
    link = tables["connectivity"].query(
        "kind == 'correlation' and side_a == 'both' and region_b == 'amygdala'"
        " and timepoint == 'pre' and scan != '000pre1'"
    )
    found = result.tables["correlations"].set_index("y").loc["prelimbic - amygdala"]
    expected = stats.pearsonr(kappa.estimate, link.groupby("animal").z.mean())
    assert list(found[["n", "estimate"]]) == pytest.approx([16, expected.statistic])
    df = dutilleul_df(kappa.estimate, link.groupby("animal").z.mean(), ANIMALS.litter)
    t = expected.statistic * np.sqrt(df / (1 - expected.statistic**2))
    assert list(found[["parameter", "p.value"]]) == pytest.approx([df, 2 * stats.t.sf(abs(t), df)])
    assert "likeness of littermates" in result.methods[-1]


def test_defaults_cover_each_table_and_time_point(run):
    assert [a.name for a in defaults.default_analyses(run)] == [
        "parameters",
        "measures",
        "connectivity",
    ]
    correlations = defaults.default_correlations(run)
    assert [c.name for c in correlations][:2] == [
        "parameters-measures-pre",
        "parameters-measures-post",
    ]
    assert {c.control for c in correlations} == {"sex"}


@pytest.mark.parametrize(("table", "key"), [("measures", "session_id"), ("connectivity", "scan")])
def test_excluded_rows_never_count_and_repeats_are_not_animals(run, table, key):
    job = job_of(run, table=table)
    assert set(job.rows.groupby("outcome").size()) == {63} and "000pre1" not in set(job.rows[key])
    tables = fitted(job)
    assert tables["models"].formula.str.endswith(f"(1 | animal:timepoint) + {OF_LITTERS}").all()
    assert tables["anova"]["den.df"].max() < 15


def test_scan_protocols_are_allowed_for_unless_they_confound_a_term(tmp_path):
    with run_of(study_in(tmp_path)) as run:
        scans = run.tables["scans"]
        scans["scan_protocol"] = np.where(scans.animal.astype(int) % 3, "thin", "thick")
        job = job_of(run, table="connectivity")
        assert fitted(job)["anova"].query("term == 'scan_protocol'")["p.value"].notna().any()
        assert "(thick; thin)" in job.notes[0]
        links = plan.correlation_job(run, defaults.default_correlations(run)[-1])
        assert links.asked.control == str(links.control) == "sex + scan_protocol"
        assert list(links.animals["scan_protocol"][:2]) == ["thick", "thin"]
        covariates = [{"table": "connectivity", "timepoint": "pre", "outcomes": ["*amygdala"]}]
        formula = "`prelimbic - amygdala`"
        job = job_of(run, table="measures", formula=formula, covariates=covariates)
        assert "scan_protocol" in job.analysis.formula.columns
        scans["scan_protocol"] = scans.timepoint.map({"pre": "thin", "post": "thick"})
        with pytest.raises(InputError, match="stress is confounded with the scan protocol"):
            job_of(run, table="connectivity")


def test_a_session_factor_gets_its_own_random_term(run):
    formula = fitted(job_of(run, table="measures", formula="sex * dose"))["models"].formula[0]
    assert "(1 | animal:dose)" in formula


def test_unlike_rows_are_named_apart_and_a_connection_is_found_either_way_round(run):
    where = {"kind": ["correlation", "partial"]}
    job = job_of(run, table="connectivity", outcomes=["amygdala-prel*"], where=where)
    assert list(job.rows.outcome.unique()) == [
        "prelimbic - amygdala (kind correlation)",
        "prelimbic - amygdala (kind partial)",
    ]


def test_a_covariate_comes_from_the_time_point_named(run):
    covariates = [{"table": "parameters", "outcomes": ["kappa"], "timepoint": "pre"}]
    job = job_of(run, table="connectivity", formula="kappa + sex", covariates=covariates)
    kappa = run.tables["parameters"].query(
        "role == 'main' and parameter == 'kappa' and timepoint == 'pre'"
    )
    assert list(job.rows.kappa) == list(job.rows.animal.map(kappa.set_index("animal").estimate))
    assert list(fitted(job)["anova"].term[:2]) == ["kappa", "sex"]


def test_a_users_table_joins_the_design_without_its_excluded_animal(run):
    job = job_of(run, table="sucrose.csv", formula="logit(preference) ~ stress + weight")
    assert list(job.rows.iloc[1][["animal", "stress", "value", "scale"]]) == [
        "000",
        "after",
        0.41,
        "logit",
    ]
    assert fitted(job)["models"]["n.animals"][0] == 15


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"table": "mistyped.csv", "outcomes": ["preference"]}, "line 16.*nearest ID is '007'"),
        ({"table": "sucrose.csv"}, "which columns"),
        ({"table": "measure"}, "Did you mean 'measures'"),
        ({"table": "../study.toml"}, "nor a file in the study folder"),
        ({"table": "volumes"}, "no table volumes"),
        ({"table": "parameters", "outcomes": ["kapa"]}, "Did you mean 'kappa'"),
        ({"table": "parameters", "where": {"sex": "femal"}}, "Did you mean 'female'"),
    ],
)
def test_a_faulty_analysis_says_what_to_mend(run, settings, message):
    with pytest.raises(InputError, match=message):
        job_of(run, **settings)


def with_more(run, table, **changes):
    """The run, with a changed copy of a table's rows added to it."""
    rows = run.tables[table]
    return replace(run, tables=run.tables | {table: pd.concat([rows, rows.assign(**changes)])})


@pytest.mark.parametrize(("table", "outcome"), [("measures", "win_stay"), ("sessions", "session")])
def test_two_tasks_are_never_tested_together(run, table, outcome):
    both, asked = with_more(run, table, task="reward"), {"table": table, "outcomes": [outcome]}
    if table == "sessions":  # which has each session once
        both.tables[table]["session_id"] += both.tables[table]["task"]
    with pytest.raises(InputError, match="tasks reversal and reward"):
        job_of(both, **asked)
    assert len(job_of(both, **asked, task="reward").rows) == 63


def test_estimates_drawn_toward_their_group_are_never_tested(run):
    both = with_more(run, "parameters", method="mcmc", role=None)
    rows = job_of(both, table="parameters", where={"unit": "timepoint"}, outcomes=["kappa"]).rows
    assert (len(rows), set(rows.outcome)) == (32, {"kappa"})
    with pytest.raises(InputError, match="toward their own group"):
        job_of(both, table="parameters", where={"method": "mcmc"})


def test_the_design_can_be_part_of_a_formula(run):
    terms = fitted(job_of(run, table="measures", formula="{design} + dose"))["anova"].term
    assert set(terms) == {"sex", "stress", "sex:stress", "dose"}


def with_animal_columns(run, **columns):
    return replace(run, tables=run.tables | {"animals": run.tables["animals"].assign(**columns)})


def test_a_users_column_named_like_ours_is_used_only_where_ours_cannot_be_meant(run):
    model, timepoint = ["CMS"] * 8 + ["LH"] * 8, ["pre", "post"] * 8
    run = with_animal_columns(run, model=model, block=model, timepoint=timepoint)
    job = job_of(run, table="parameters", formula="model", outcomes=["kappa"])
    assert set(job.rows.model) == {"CMS", "LH"} and set(job.rows.outcome) == {"kappa"}
    assert "map fits of ql4" in job.notes[0]
    assert job_of(run, table="measures", where={"block": "LH"}).rows.animal.min() == "008"
    with pytest.raises(InputError, match="'timepoint' could mean timepoint in the animals table"):
        job_of(run, table="measures", formula="timepoint")


def test_a_stray_cell_stops_only_the_analyses_that_name_its_column(tmp_path):
    animals = ANIMALS.assign(weight=[*ANIMALS.weight[:15], "305 g"]).to_csv(index=False)
    with run_of(make_study(tmp_path / "study", DESIGN, animals)) as run:
        assert len(job_of(run, table="measures", formula="sex").rows) == 63
        with pytest.raises(InputError, match=r"animals\.csv, line 17, column 'weight': '305 g'"):
            job_of(run, table="measures", formula="sex + weight")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (grid().head(0), "own.csv has headings but no rows"),
        (grid().assign(sex="F"), "line 4.*001 has 'F' here, but 'male' in the animals table"),
        (grid().assign(stress="none"), "line 3.*'none' here, but 'after' in the time points"),
        (grid().assign(diet=[*"ab", *"a" * 14, *"b" * 16]), "line 3.*only 1 of the 15 animals"),
    ],
)
def test_a_users_table_that_is_empty_or_contradicts_the_design_is_refused(run, table, message):
    table.assign(y=range(len(table))).to_csv(run.study.root / "own.csv", index=False)
    with pytest.raises(InputError, match=message):
        job_of(run, table="own.csv", formula="y ~ diet" if "diet" in table else "y ~ stress")


def test_the_report_keeps_every_caution(run):
    job = replace(job_of(run, table="measures"), cautions=[f"Caution {n}." for n in range(12)])
    parts = report._model_parts(job, analyse(job.rows, job.analysis), None, 1)
    assert {*job.cautions} <= {part.text for part in parts if getattr(part, "warning", False)}


def test_the_manuals_examples_are_valid_settings():
    manual = (Path(__file__).parents[4] / "docs/analyses.md").read_text(encoding="utf-8")
    examples = "".join(re.findall("```toml(.*?)```", manual, re.DOTALL))
    settings = Settings.model_validate(tomllib.loads(examples)).statistics
    assert (len(settings.analyses), len(settings.correlations)) == (3, 1)


def test_a_correlation_must_name_its_time_point(run):
    with pytest.raises(InputError, match="time points pre, post"):
        plan.correlation_job(run, Correlation(name="test", x={"table": "parameters"}))

"""Every number of R's lmerTest, pbkrtest, nlme and emmeans on 14 data sets."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from behaviour.statistics import means, tidy
from behaviour.statistics.model import fit_model

CASES = [
    *("orthodont", "oats", "rat_pup_weight", "sleepstudy", "balanced", "dropout", "singular"),
    *("empty_cell", "one_row_per_animal", "litters", "covariate", "random_slope"),
    *("scale_small", "scale_large"),
]


def close(ours, theirs, *, relative=0.0, absolute=0.0):
    ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
    assert np.isnan(ours).tolist() == np.isnan(theirs).tolist()
    allowed = np.asarray(absolute) + relative * np.abs(theirs)
    assert not (np.abs(ours - theirs) > allowed).any(), (ours, theirs)


def check_variances(fit, expected):
    found = tidy.coefficients(fit).set_index(["group", "term"]).estimate
    residual = expected.value.iloc[-1]
    for row in expected.itertuples():
        value = found[row.group, f"sd__{row.term1 if row.group != 'Residual' else 'Observation'}"]
        if isinstance(row.term2, str):
            value *= found[row.group, f"sd__{row.term2}"]
            value *= found[row.group, f"cor__{row.term1}.{row.term2}"]
        else:
            value **= 2
        zero = abs(row.value) < 1e-6 * residual
        close([value], [row.value], relative=1e-4, absolute=1e-6 * residual * zero)


def check_coefficients(fit, case, expected, df_tolerance):
    found = tidy.coefficients(fit).query("effect == 'fixed'").dropna(subset="estimate")

    def as_in_r(match):
        return f"{match[1]}{case['factors'][match[1]].index(match[2]) + 1}"

    assert [re.sub(r"(\w+)\[(.*?)]", as_in_r, term) for term in found.term] == list(expected.term)
    close(found.estimate, expected.estimate, absolute=1e-4 * expected.se)
    close(found["std.error"], expected.se, relative=1e-4)
    close(found.df, expected.df, relative=df_tolerance)
    close(found.statistic, expected.t, relative=1e-4, absolute=1e-6)
    close(found["p.value"], expected.p, absolute=1e-4)


def check_anova(fit, expected, df_tolerance):
    found = tidy.anova(fit)
    assert list(found.term) == list(expected.term)
    close(found["num.df"], expected.num_df)
    close(found["den.df"], expected.den_df, relative=df_tolerance)
    close(found.statistic, expected.F, relative=1e-4, absolute=1e-6)
    close(found["p.value"], expected.p, absolute=1e-4)


def check_means(fit, asked, expected, df_tolerance):
    found = means.marginal_means(fit, asked)
    assert list(found.level) == list(expected.level)
    assert list(found["by.level"].fillna("")) == list(expected.by.astype("str").fillna(""))
    for ours, theirs in [("estimate", "estimate"), ("conf.low", "lower"), ("conf.high", "upper")]:
        close(found[ours], expected[theirs], absolute=1e-4 * expected.se)
    close(found["std.error"], expected.se, relative=1e-4)
    close(found.df, expected.df, relative=df_tolerance)
    assert list(found.reason.notna()) == list(expected.estimate.isna())


def check_contrasts(fit, asked, expected, df_tolerance):
    for adjust in ("tukey", "holm", "none"):
        found = means.contrasts(fit, asked, adjust=adjust)
        close(found["adj.p.value"], expected[f"p_{adjust}"], absolute=1e-4)
    assert list(found.contrast) == list(expected.level1 + " - " + expected.level2)
    close(found.estimate, expected.estimate, absolute=1e-4 * expected.se)
    close(found["std.error"], expected.se, relative=1e-4)
    close(found.df, expected.df, relative=df_tolerance)
    close(found.statistic, expected.t, relative=1e-4, absolute=1e-6)


@pytest.mark.parametrize("name", CASES)
def test_every_method_gives_rs_numbers(shared, name):
    folder = shared / "reference" / "mixed-models"
    cases = {case["name"]: case for case in json.loads((folder / "cases.json").read_text())}
    assert set(cases) == set(CASES)
    case = cases[name]
    r = {path.stem: pd.read_csv(path) for path in (folder / name).glob("*.csv")}
    data = r["data"].astype({f: pd.CategoricalDtype(v) for f, v in case["factors"].items()})
    asked = [means.Comparison(tuple(c["of"]), tuple(c["by"])) for c in case["contrasts"]]

    for method in case["methods"]:
        fit = fit_model(data, case["formula"], df="kenward-roger" if method == "ols" else method)
        expected = {key: t[t.method == method] for key, t in r.items() if "method" in t}
        df_tolerance = 0 if method in ("containment", "ols") else 1e-3
        summary, whole = tidy.summary(fit), r["fit"].iloc[0]
        assert (summary["nobs"], summary["singular"]) == (whole.n_obs, whole.singular)
        assert summary["n.dropped"] == len(data) - whole.n_obs
        close([summary["logLik"]], [whole.reml_loglik], absolute=1e-5)
        close([summary["shapiro.statistic"]], [whole.shapiro_w], absolute=1e-4)
        close([summary["shapiro.p.value"]], [whole.shapiro_p], absolute=1e-4)
        check_variances(fit, r["variance"])
        check_coefficients(fit, case, expected["fixed"], df_tolerance)
        if asked:
            check_means(fit, asked, expected["emmeans"], df_tolerance)
            check_contrasts(fit, asked, expected["contrasts"], df_tolerance)
        check_anova(fit, expected["anova"], df_tolerance)

"""Standard errors, degrees of freedom and F tests that rest on the model's own variances."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from behaviour.errors import InputError
from behaviour.statistics.design import Design
from behaviour.statistics.reml import Optimum
from behaviour.statistics.scales import Array
from behaviour.statistics.variables import constant_within, count

DfMethod = Literal["robust", "kenward-roger", "satterthwaite", "containment", "asymptotic"]
METHOD_NAMES = {
    "robust": "cluster-robust",
    "kenward-roger": "Kenward-Roger",
    "satterthwaite": "Satterthwaite",
    "containment": "containment",
    "asymptotic": "asymptotic",
    "between-within": "between-within",
}


@dataclass(frozen=True)
class Inference:
    """The estimates `beta`, on the design's orthonormal basis, and their uncertainty.

    `phi` is their plain covariance and `covariance` the one that tests use. `gradient` is
    dΦ/dθ, and `theta_covariance` the uncertainty of the variance parameters θ. A method that
    counts its df gives `coefficient_df`, and a function has the least of those that it uses.
    """

    design: Design
    method: str
    beta: Array
    phi: Array
    covariance: Array
    gradient: Array
    theta_covariance: Array
    coefficient_df: Array | None = None
    notes: tuple[str, ...] = ()

    def estimate(self, rows: Array) -> tuple[Array, Array, Array]:
        """Estimate, standard error and df of each row of (functions, all coefficients)."""
        on_basis = rows @ self.design.to_basis
        error = np.sqrt(((on_basis @ self.covariance) * on_basis).sum(axis=1))
        if self.coefficient_df is not None:
            return on_basis @ self.beta, error, _least_df(rows, self.coefficient_df)
        return on_basis @ self.beta, error, self._single_df(on_basis)

    def f_test(self, rows: Array) -> tuple[float, float]:
        """F and its denominator df, for the hypothesis that these independent rows are 0."""
        on_basis = rows @ self.design.to_basis
        on_basis = on_basis / np.abs(on_basis).max()
        value = on_basis @ self.beta
        wald = float(value @ np.linalg.solve(on_basis @ self.covariance @ on_basis.T, value))
        if self.coefficient_df is not None:
            scale, df = 1.0, float(_least_df(rows, self.coefficient_df).min())
        elif len(rows) == 1 or not self.design.components:
            scale, df = 1.0, float(self._single_df(on_basis)[0])
        elif self.method == "satterthwaite":
            scale, df = 1.0, self._satterthwaite(on_basis)
        else:
            scale, df = self._kenward_roger(on_basis)
        return scale * wald / len(rows), df

    def _single_df(self, rows: Array) -> Array:
        """Satterthwaite's formula, which Kenward and Roger's also comes to for one function."""
        if not self.design.components:
            return np.full(len(rows), float(len(self.design.rows) - len(self.beta)))
        variance = ((rows @ self.phi) * rows).sum(axis=1)
        slopes = ((rows @ self.gradient) * rows).sum(axis=2)
        with np.errstate(invalid="ignore"):
            return 2 * variance**2 / ((self.theta_covariance @ slopes) * slopes).sum(axis=0)

    def _satterthwaite(self, rows: Array) -> float:
        """Fai and Cornelius (1996): match the mean of a sum of independent t² values."""
        df = self._single_df(np.linalg.eigh(rows @ self.phi @ rows.T)[1].T @ rows)
        if np.ptp(df) < 1e-8:
            return float(df.mean())
        if df.min() <= 2:
            return 2.0
        mean = np.sum(df / (df - 2))
        return float(2 * mean / (mean - len(df)))

    def _kenward_roger(self, rows: Array) -> tuple[float, float]:
        """The scale of F and its df, in the symbols of Kenward and Roger (1997, section 4)."""
        q = len(rows)
        parts = np.linalg.solve(rows @ self.phi @ rows.T, rows @ self.gradient @ rows.T)
        traces = np.trace(parts, axis1=1, axis2=2)
        a1 = traces @ self.theta_covariance @ traces
        a2 = np.sum(self.theta_covariance * np.einsum("rij,sji->rs", parts, parts))
        if abs(a1 - q * a2) < 1e-9 * a1:  # An exact test, where the rest can be 0 / 0.
            return 1.0, float(2 * q / a2)
        b = (a1 + 6 * a2) / (2 * q)
        g = ((q + 1) * a1 - (q + 4) * a2) / ((q + 2) * a2)
        c1, c2, c3 = np.array([g, q - g, q + 2 - g]) / (3 * q + 2 * (1 - g))
        rho = ((1 - a2 / q) / (1 - c2 * b)) ** 2 * (1 + c1 * b) / (1 - c3 * b) / q
        df = float(4 + (q + 2) / (q * rho - 1))
        return (1.0 if abs(df - 2) < 0.01 else float(df * (1 - a2 / q) / (df - 2))), df


def _least_df(rows: Array, coefficient_df: Array) -> Array:
    """The smallest df among the coefficients that each function uses."""
    used = np.abs(rows) > 1e-9 * np.abs(rows).max(axis=1, keepdims=True)
    return np.where(used, coefficient_df, np.inf).min(axis=1)


def build_inference(
    design: Design, optimum: Optimum, method: DfMethod, *, beta: Array, unit: float
) -> Inference:
    """The estimates' covariance and what their df need, by the chosen method.

    `optimum` is for the outcome divided by `unit`, and `beta` is in the outcome's own units.
    """
    at = optimum.likelihood
    gradient = at.phi @ at.p_matrices @ at.phi
    covariance, theta_covariance = at.phi, optimum.theta_covariance
    counted = containment_df(design)[1] if method == "containment" else None
    if method == "kenward-roger" and design.components:
        theta_covariance = np.linalg.inv(at.expected_information)
        mixed = np.tensordot(theta_covariance, at.p_matrices, 1)
        bias = at.weighted_q(theta_covariance) - (at.p_matrices @ at.phi @ mixed).sum(axis=0)
        covariance = at.phi + 2 * at.phi @ bias @ at.phi
    scaled = (unit**2 * matrix for matrix in (at.phi, covariance, gradient))
    phi, covariance, gradient = scaled
    return Inference(design, method, beta, phi, covariance, gradient, theta_covariance, counted)


def containment_df(design: Design) -> tuple[Array, Array]:
    """nlme's df for each coefficient: in its own test, and as a part of a mean or contrast.

    A term belongs to the outermost stratum within whose groups it is constant. The two differ
    for the intercept alone, which nlme tests in the innermost stratum.
    """
    if "containment" in design.memo:
        return design.memo["containment"]
    fixed = design.fixed
    strata = sorted((component.groups for component in design.components), key=count)
    strata.append(np.arange(len(design.rows)))
    if not all(map(constant_within, strata, strata[1:])):
        raise InputError(
            "Containment degrees of freedom need nested groups, and these are crossed. "
            "Use robust, kenward-roger or satterthwaite."
        )
    home = np.full(len(fixed.kept), -1)
    for index, term in enumerate(fixed.terms):
        own = fixed.term_of_column == index
        if term.variables:
            home[own] = [constant_within(fixed.matrix[:, own], s) for s in strata].index(True)
    intercept = home < 0
    sizes = np.diff([intercept.sum(), *map(count, strata)])
    df = sizes - np.bincount(home[fixed.kept & ~intercept], minlength=len(strata)).astype(float)
    df[df <= 0] = np.nan
    in_means = np.where(intercept, sizes[0] if design.components else df[-1], df[home])
    design.memo["containment"] = df[home], in_means
    return design.memo["containment"]

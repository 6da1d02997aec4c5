"""Models by name: `ql4`, `ql4+bias+carry`, `bl-memory(memory=4)`, `my_models.py:LEAKY`."""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path

from behaviour.errors import InputError
from behaviour.models import (
    bayesian,
    choice_value,
    compression,
    diffusion,
    pavlovian,
    q_learning,
    reward,
    stimulus,
)
from behaviour.models.model import Model
from behaviour.models.own import load_file
from behaviour.models.parameters import CARRY_OVER, SIDE_BIAS

THESIS_MODELS = (
    q_learning.QL2,
    q_learning.QL3,
    q_learning.QL4,
    q_learning.QL_FORGETTING,
    q_learning.QL_DIFFERENTIAL_FORGETTING,
    bayesian.BL,
    bayesian.BL_MEMORY,
    bayesian.BL_PRIOR,
)
BASELINE = q_learning.NO_LEARNING
# Those that need nothing but a side and its reward.
SIDE_MODELS = {model.name: model for model in (*THESIS_MODELS, BASELINE)}
_FAMILIES = (stimulus, diffusion, reward, compression, pavlovian, choice_value)
MODELS = SIDE_MODELS | {model.name: model for family in _FAMILIES for model in family.MODELS}

_NAME = re.compile(
    r"(?:(?P<file>.+\.py):)?(?P<base>[\w-]+)(?P<added>(?:\+\w+)*)(?:\((?P<fixed>.*)\))?"
)


def get_model(
    model: str | Model, path: Path | None = None, *, also: tuple[Model, ...] = ()
) -> Model:
    """The model that a name describes.

    Parameters
    ----------
    model
        A name such as "ql4", "ql4+bias+carry", "bl-memory(memory=4)" or "my_models.py:LEAKY". A
        file in the name is run as Python. A `Model` is returned as it is.
    path
        Where that file lies, if not where the name says.
    also
        Further models that the name may refer to.

    Returns
    -------
    Model

    Examples
    --------
    >>> get_model("ql3+bias").names
    ('alpha', 'beta', 'kappa', 'side_bias')
    """
    if isinstance(model, Model):
        return model
    file = model_file(model)
    return _built_in(model, also) if file is None else own_model(model, path or Path(file))


def own_model(name: str, path: Path) -> Model:
    """The model that a name describes, from the user's file at `path`."""
    if not path.is_file():
        raise InputError(f"The model {name!r} names the file {path}, which does not exist.")
    return _build(name, load_file(path).models)


def model_file(name: str) -> str | None:
    """The Python file that a model's name points to, if any."""
    return _parse(name)["file"]


@cache
def _built_in(name: str, also: tuple[Model, ...]) -> Model:
    return _build(name, MODELS | {model.name: model for model in also})


def _parse(name: str) -> re.Match[str]:
    if match := _NAME.fullmatch(name):
        return match
    raise InputError(
        f"{name!r} is not a model's name. Write it like ql4, ql4+bias+carry, "
        "bl-memory(memory=4) or my_models.py:NAME."
    )


def _build(name: str, known: dict[str, Model]) -> Model:
    parts = _parse(name)
    if parts["base"] not in known:
        raise InputError(f"There is no model {parts['base']!r}. Choose from: {', '.join(known)}.")
    model = replace(known[parts["base"]], name=name)
    for term in parts["added"].split("+")[1:]:
        model = _with_term(model, term)
    return model.fix(**parse_values(parts["fixed"].split(","))) if parts["fixed"] else model


def _with_term(model: Model, term: str) -> Model:
    if term == "bias" and SIDE_BIAS.name not in model.names:
        return replace(model, terms=(*model.terms, SIDE_BIAS))
    if term == "carry" and model.learning and CARRY_OVER.name not in model.names:
        fixed = {name: value for name, value in model.fixed.items() if name != CARRY_OVER.name}
        return replace(model, learning=(*model.learning, CARRY_OVER), fixed=fixed)
    raise InputError(
        f"Cannot add +{term} in {model.name!r}. A model takes +bias if it has no side bias yet, "
        "and +carry if it learns, each once."
    )


def parse_values(pairs: list[str]) -> dict[str, float]:
    """`["alpha=0.3", "beta=0.2"]` as a mapping."""
    values = {}
    for pair in pairs:
        name, _, value = pair.partition("=")
        try:
            values[name.strip()] = float(value)
        except ValueError:
            raise InputError(f"Expected a name and a number, as in alpha=0.3: {pair!r}.") from None
    return values

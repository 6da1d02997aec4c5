"""Which models are special cases of others."""

from behaviour.models.model import Model
from behaviour.models.parameters import CARRY_OVER, KAPPA, SIDE_BIAS


def extra_parameters(smaller: Model, larger: Model) -> int | None:
    """The degrees of freedom of a likelihood-ratio test, or None where that test does not apply.

    It applies if fixing or tying continuous parameters of `larger` gives `smaller`. It does not
    where a rate is fixed at 0, as in the baseline, since other parameters then lose their meaning.
    """
    if any(getattr(smaller, a) != getattr(larger, a) for a in ("rule", "weights", "response")):
        return None
    no_terms = {KAPPA.name: 0.0, SIDE_BIAS.name: 0.0}
    inner, outer = no_terms | smaller.sources, no_terms | larger.sources
    becomes: dict[str, str | float] = {}
    for name, source in outer.items():
        if isinstance(source, str):
            if becomes.setdefault(source, inner[name]) != inner[name]:
                return None
        elif source != inner[name]:
            return None
    for name, value in becomes.items():
        parameter = larger.parameter(name)
        stops_learning = parameter.scale == "logit" and value == 0 and name != CARRY_OVER.name
        if not isinstance(value, str) and (parameter.discrete or stops_learning):
            return None
    return len(larger.names) - len(smaller.names) or None

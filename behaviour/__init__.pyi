# ruff: noqa: TID252  (lazy_loader reads only relative imports)
from .models.catalogue import get_model as get_model
from .statistics.lme import lme as lme
from .statistics.lme import power as power

# ruff: noqa: TID252  (lazy_loader reads only relative imports)
from .api import open_study as open_study

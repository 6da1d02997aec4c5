# ruff: noqa: TID252  (lazy_loader reads only relative imports)
from .atlas import Atlas as Atlas
from .atlas import import_atlas as import_atlas
from .atlas import load_atlas as load_atlas
from .phantom import phantom_atlas as phantom_atlas
from .volume import Volume as Volume

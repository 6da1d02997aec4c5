# ruff: noqa: TID252  (lazy_loader reads only relative imports)
from .modelling.api import fit as fit
from .modelling.api import recover as recover
from .modelling.executor import Executor as Executor
from .modelling.simulation import simulate as simulate
from .models.catalogue import get_model as get_model
from .readers.sessions import FoundSessions as FoundSessions
from .readers.sessions import read_sessions as read_sessions
from .sessions.measures import measures as measures
from .statistics.lme import lme as lme
from .statistics.lme import power as power

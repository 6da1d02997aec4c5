# ruff: noqa: TID252  (lazy_loader reads only relative imports)
from .models.catalogue import get_model as get_model
from .readers.sessions import FoundSessions as FoundSessions
from .readers.sessions import read_sessions as read_sessions
from .sessions.measures import measures as measures
from .statistics.lme import lme as lme
from .statistics.lme import power as power

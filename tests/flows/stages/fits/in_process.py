"""Runs a study's steps in the test's own process, which has already loaded the compiled code."""

import pickle
import tempfile
from pathlib import Path

from flows.engine.workers import execute_steps


def dispatch_here(batches):
    """The steps are still pickled, as they would be for a worker."""
    for batch in batches:
        steps = pickle.loads(pickle.dumps(batch.steps))
        yield batch, execute_steps(steps, Path(tempfile.gettempdir()))

import pandas as pd
import pytest

LABELS = {"R": "rich", "L": "lean", "-": None}


@pytest.fixture
def written():
    """Trials from words such as RL (rich shown, lean chosen), RR+ (rewarded) and L- (omitted)."""

    def build(*sessions):
        rows = [
            (f"s{number}", LABELS[word[0]], LABELS[word[1]], int(word.endswith("+")))
            for number, session in enumerate(sessions, 1)
            for word in session.split()
        ]
        return pd.DataFrame(rows, columns=["session_id", "stimulus", "choice", "reward"])

    return build

"""Which edits to our code make a step run again."""

import pytest

from flows.engine import code

FILES = {
    "behaviour/__init__.pyi": "from .lazy import public as public\n",
    "behaviour/lazy.py": "def public():\n    return 'lazy'\n",
    "behaviour/step.py": '''
import behaviour
from behaviour import near
from behaviour.far import Rule

def step():
    """What it does."""
    from behaviour.inner import late
    return near.used() + late() + Rule().apply() + behaviour.public()  # a remark

def caption():
    return "neighbour"
''',
    "behaviour/near.py": """
from pathlib import Path
LIMITS = {"low": 0.25}
LIMITS["high"] = 0.75
SHIPPED = Path(__file__).parent / "shipped"
def used():
    return LIMITS, SHIPPED
def unused():
    return "idle"
""",
    "behaviour/far.py": "class Rule:\n    def apply(self):\n        return 'method'\n",
    "behaviour/inner.py": "def late():\n    return 'late import'\n",
    "behaviour/shipped/lab.toml": "left = 'shipped value'\n",
}


def forget():
    for function in (code.code_digest, code._examine, code._examine_statement, code._read_module):
        function.cache_clear()


@pytest.fixture
def digest_after(tmp_path, monkeypatch):
    def digest(old, new):
        assert any(old in text for text in FILES.values())
        for name, text in FILES.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text.replace(old, new))
        forget()
        return code.code_digest("behaviour.step", "step")

    monkeypatch.setattr(code, "INSTALL_ROOT", tmp_path)
    yield digest
    forget()


@pytest.mark.parametrize(
    "old", ["0.25", "0.75", "method", "late import", "'lazy'", "shipped value"]
)
def test_an_edit_to_anything_that_a_step_reaches_counts(digest_after, old):
    assert digest_after(old, old) != digest_after(old, "1")


@pytest.mark.parametrize("old", ["What it does", "a remark", "neighbour", "idle"])
def test_words_and_code_that_it_does_not_reach_do_not(digest_after, old):
    assert digest_after(old, old) == digest_after(old, "reworded")

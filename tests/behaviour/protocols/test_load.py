import re
from pathlib import Path

import pytest

from behaviour.errors import InputError
from behaviour.protocols import schema
from behaviour.protocols.load import load_protocol, parse_protocol, shipped_names
from behaviour.tasks.registry import TASKS
from behaviour.tasks.reversal.rule import ReversalRule

MANUAL = Path(__file__).parents[3] / "docs" / "protocols.md"
SMALLEST = '[trials]\nchoice = "side"\n'


@pytest.mark.parametrize("name", shipped_names())
def test_shipped_protocols_load_and_are_in_the_manual(name):
    assert load_protocol(name).name == name
    assert f"| `{name}` |" in MANUAL.read_text(encoding="utf-8")


def test_every_key_is_in_the_manual():
    sections = [
        v
        for v in vars(schema).values()
        if isinstance(v, type) and issubclass(v, schema.ProtocolSection)
    ]
    words = set(re.findall(r"\w+", " ".join(re.findall(r"`+([^`]+)`+", MANUAL.read_text("utf-8")))))
    sorted_by_kind = {"own", *schema.OwnKeys.model_fields}
    assert {key for section in sections for key in section.model_fields} - sorted_by_kind <= words
    assert {key for task in TASKS.values() for key in schema.own_keys(task)} <= words


def test_the_manuals_whole_protocols_load():
    blocks = re.findall(r"```toml\n(format = .*?)```", MANUAL.read_text("utf-8"), re.DOTALL)
    assert len([parse_protocol(block) for block in blocks]) >= 4


def test_a_protocol_is_named_after_its_file_and_a_rule_is_in_a_row_by_default(tmp_path):
    (path := tmp_path / "ours.toml").write_text(
        "\ufeff" + SMALLEST + "[reversal]\ncorrect = 6", "utf-8"
    )
    assert (load_protocol(path).name, load_protocol(path).reversal_rule) == (
        "ours",
        ReversalRule(6, 6),
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SMALLEST + 'rewrad = "r"', "`trials.rewrad` is not a key .* Did you mean 'reward'"),
        (SMALLEST + 'format = "table"', "belongs in another section"),
        (SMALLEST + "[reversal]\ncorrect = 9\nwindow = 8", "between 1 and `window`"),
        (SMALLEST + "[reversal]\nwindwo = 8", "windwo"),
        (SMALLEST + "reward = ", "not valid TOML"),
        (SMALLEST + 'reward = "?"', 'fill in the "\\?" of trials.reward'),
        (SMALLEST + 'response_time = { start = "a" }', "`start` and `end`"),
        (SMALLEST + '[factors]\nanimal = "a"', "already a column"),
        (SMALLEST + 'first_side = "left"', "needs a .reversal. rule"),
        (SMALLEST + '[factors]\nrich_was = "a"', "'rich_was' is already a column"),
        ("a = " + "[" * 5000 + "]" * 5000, "more than 32 deep"),
        ("a = " + "{ a = " * 40 + "1" + "}" * 40, "more than 32 deep"),
        ("a." * 100_000 + "a = 1", "more than 32 deep"),
        ("[" + '"a" . ' * 5000 + "a]", "more than 32 deep"),
        ("a = " + "9" * 5000, "not valid TOML"),
        ("#" * 1_000_001, "over 1 MB"),
        ('[trials]\nchoice = { column = "c", left = 1 }', "both `left` and `right`"),
        ('[trials]\ncorrect = "c"', "needs `choice`, or `correct` with `correct_side`"),
        ('name = "x"', "`trials` is missing"),
    ],
    ids=lambda text: text[-30:],
)
def test_mistakes_are_explained(text, message):
    with pytest.raises(InputError, match=f"^protocol.toml.*{message}"):
        parse_protocol(text)


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'izquierdo'"):
        load_protocol("isquierdo")

import io
import json

import pandas as pd

from flows.cli.app import main


def test_timing_prints_a_table_and_saves_the_rest(tmp_path, capsys):
    groups = ["--groups.calm", "1", "2", "--groups.erratic", "12", "0"]
    size = ["--learners", "3", "--trials", "20", "--richness", "0.5", "1"]
    assert main(["timing", *groups, *size, "--out", str(tmp_path)]) == 0
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert printed.query("group == 'erratic'")["timing_sd"].tolist() == [12] * 6
    assert printed["negative_error"].isna().tolist() == (printed["richness"] == 1).tolist()
    assert len(pd.read_csv(tmp_path / "curves.csv")) == 12 * 100
    assert json.loads((tmp_path / "settings.json").read_text())["trace_decay"] == 0.985
    assert len(list(tmp_path.glob("*.png"))) == 8


def test_other_groups_are_not_set_beside_the_paper(capsys):
    assert main(["timing", "--groups.a", "1", "2", "--learners", "1", "--table", "published"]) == 1
    assert "Only the groups control and unpredictable" in capsys.readouterr().err

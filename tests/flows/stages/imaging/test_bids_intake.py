"""`add` with BIDS folders. It copies images without reading them, so text stands in for them."""

from flows.study.scan_intake import add_bids, merged_lists
from tests.flows.studies import make_study


def put(root, *names, text="image"):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def outcomes(study, folder):
    return {verdict.name: verdict.outcome for verdict in add_bids(study, folder)}


def kept(study):
    return sorted(path.name for path in study.bids.rglob("*.*"))


def test_add_copies_a_bids_folder_once_and_never_replaces_a_scan(tmp_path):
    study, source = make_study(tmp_path / "study"), tmp_path / "source"
    put(source, "sub-b/anat/sub-b_T2w.nii")
    assert [v.outcome for v in add_bids(study, source)] == ["accepted"]
    assert [v.outcome for v in add_bids(study, source / "sub-b")] == ["already here"]
    before = {path: path.read_bytes() for path in study.bids.rglob("*.*")}
    put(source, "sub-b/anat/sub-b_T2w.nii", "sub-c/anat/sub-c_T2w.nii", text="other")
    assert [v.outcome for v in add_bids(study, source)] == ["refused", "accepted"]
    assert before == {path: path.read_bytes() for path in before}


def test_one_data_sets_top_level_sidecar_does_not_reach_anothers_scans(tmp_path):
    study = make_study(tmp_path / "study")
    for path in (
        study.bids / "sub-b/func/sub-b_bold.nii",
        tmp_path / "new/sub-c/func/sub-c_bold.nii",
    ):
        path.parent.mkdir(parents=True)
        path.touch()
    (tmp_path / "new/bold.json").write_text('{"SliceTiming": [0, 1]}')
    (verdict,) = add_bids(study, tmp_path / "new")
    assert verdict.outcome == "refused"
    assert "sub-b_bold" in verdict.detail


def test_a_run_with_a_dangling_link_is_refused_whole_and_the_rest_is_taken(tmp_path):
    study, source = make_study(tmp_path / "study"), tmp_path / "source"
    put(source, "sub-b/anat/sub-b_T2w.nii", "sub-b/func/sub-b_echo-1_bold.nii")
    (source / "sub-b/func/sub-b_echo-2_bold.nii").symlink_to(tmp_path / "annexed")
    (source / "sub-b/ses-2").symlink_to(tmp_path / "nothing")
    expected = {"sub-b": "accepted", "sub-b_bold": "refused", "sub-b/ses-2": "refused"}
    assert outcomes(study, source) == expected
    assert kept(study) == ["sub-b_T2w.nii"]
    put(tmp_path, "annexed")
    assert "sub-b_bold" not in outcomes(study, source)
    assert len(kept(study)) == 3


def test_what_will_not_be_analysed_gets_a_verdict(tmp_path):
    study, source = make_study(tmp_path / "study"), tmp_path / "source"
    put(source, "sub-b/anat/sub-b_FLAIR.nii", "sub-b/func/sub-b_cbv.nii", "day1.csv", "README")
    put(source, "sub-b/fmap/scan 8.nii", "sub-b/func/sub-b_T2w.nii")
    passed_over = ["sub-b_cbv", "sub-b_fmap/scan 8.nii", "sub-b_T2w.nii", "day1.csv"]
    expected = {"sub-b": "accepted"} | dict.fromkeys(passed_over, "passed over")
    assert outcomes(study, source) == expected


def test_a_second_visit_extends_the_list_of_sessions(tmp_path):
    study = make_study(tmp_path / "study")
    for visit in ("pre", "post"):
        put(tmp_path / visit, f"sub-b/ses-{visit}/anat/sub-b_ses-{visit}_T2w.nii")
        put(tmp_path / visit, "sub-b/sub-b_sessions.tsv", text=f"session_id\nses-{visit}\n")
        assert outcomes(study, tmp_path / visit) == {"sub-b": "accepted"}
    listed = (study.bids / "sub-b/sub-b_sessions.tsv").read_text()
    assert listed == "session_id\nses-pre\nses-post\n"


def test_lists_that_disagree_keep_the_old_value_and_name_the_row():
    old, new = "id\tage\na\t30\nb\tn/a\n", "id\tage\tg\na\t31\t9\nb\t60\t8\nc\t1\t\n"
    assert merged_lists(old, new) == ("id\tage\tg\na\t30\t9\nb\t60\t8\nc\t1\tn/a\n", ["a"])

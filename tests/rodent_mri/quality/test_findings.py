import subprocess
import sys

import pytest

from rodent_mri.quality.findings import STATUS_OF_CODE, Finding, worst_status
from rodent_mri.quality.wording import SENTENCES, explain


def test_every_code_has_a_sentence_and_no_other_can_be_made():
    assert SENTENCES.keys() == STATUS_OF_CODE.keys()
    with pytest.raises(KeyError, match="CODES"):
        Finding("too_blurry")


def test_the_worst_finding_sets_the_status_and_is_told_first():
    poor = Finding("no_brain_found", moving="scan", fixed="template")
    findings = [Finding("echo_times_in_ms"), poor, Finding("echo_times_in_ms")]
    assert (worst_status([]), worst_status(findings)) == ("ok", "excluded")
    assert explain(findings, advice=False) == (
        "Aligning it to the template found nothing like a brain. EchoTime was read as milliseconds."
    )


def test_braces_in_a_users_text_stay_text():
    assert explain([Finding("error", message="{name}.nii")]) == "{name}.nii"


def test_listing_the_measures_imports_no_imaging_library():
    code = (
        "import sys, rodent_mri.measures.registry, rodent_mri.inputs.bids;"
        "print(*{'nibabel', 'numba', 'scipy', 'ants', 'matplotlib'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""

"""The sentences that people read about a scan, made from its findings."""

from collections.abc import Iterable

from rodent_mri.quality.findings import Finding, worst_first

_OVERLAY = "Look at its overlay."

# For each code, what happened and what to do about it, as templates for `str.format`.
SENTENCES: dict[str, tuple[str, str]] = {
    # Files and their descriptions.
    "dangling_link": (
        "{file} is a link to nothing.",
        "Fetch the file that it points to (in DataLad, with `datalad get`), or remove the link.",
    ),
    "echo_missing": (
        "The echo that {sidecar} describes has no image.",
        "Add the image, or remove the sidecar to do without that echo.",
    ),
    "echo_numbers_have_gaps": ("Its echoes are numbered {numbers}.", "Check that none is missing."),
    "echo_times_in_ms": ("EchoTime was read as milliseconds.", ""),
    "slice_times_implausible": (
        "SliceTiming was not used: it does not spread {slices} slices over the {tr_seconds:g} s "
        "TR.",
        "",
    ),
    "forms_mirrored": (
        "Its header's qform is a mirror image of its sform, which was used.",
        "Check left and right.",
    ),
    "no_phase_direction": (
        "Distortion was not corrected: the sidecar has no PhaseEncodingDirection.",
        "",
    ),
    # Which scans a study uses.
    "kind_not_analysed": (
        "It is of the kind {suffix}, and only anatomicals and BOLD runs are analysed.",
        "",
    ),
    "not_magnitude": ("It is the {part} part, and only magnitude images are analysed.", ""),
    "other_contrast": (
        "Its contrast is {contrast}, and the study's anatomicals are {chosen}.",
        "`imaging.anatomical` chooses another.",
    ),
    "task_run": (
        "It is a run of the task {task}, so it is preprocessed but gives no connectivity.",
        "If the animal was at rest, list the task in `imaging.rest_tasks`.",
    ),
    "repeated_anatomical": ("{used} aligns better and is used.", ""),
    "other_acquisition": ("{used} is used, as more sessions were acquired in that way.", ""),
    "unlike_repeats": (
        "It is pooled with {others}, though their acq, rec or ce differs.",
        "If they are not repeats, exclude those that are not wanted.",
    ),
    "other_visit": (
        "It was acquired {days} days after {first}, so they are not of one session.",
        "Give each visit its own ses- label, or raise `imaging.max_visit_days`.",
    ),
    "unknown_animal": ("{explanation}", ""),
    "unknown_timepoint": ("The time points in study.toml are {timepoints}, but {found}.", ""),
    "real_scan_on_phantom": (
        "The study's atlas is the phantom, which is only for simulated scans.",
        "Set a real one with `rodent-pheno atlas add`.",
    ),
    "decision": ("{explanation}", ""),
    "accepted": ("Accepted in decisions.csv.", ""),
    "error": ("{message}", ""),
    # Registration.
    "pose_unclear": (
        "{aligning} found no clear pose: with its axes as {orientation} it fits {lead:.2f} times "
        "as well as {distance_mm:.1f} mm away with them as {rival}, and {needed:g} is needed.",
        "Look at its overlay. If its header's axes are wrong, give the right ones in "
        "`imaging.orientations`. Once the overlay is right, accept it with `rodent-pheno include`.",
    ),
    "no_brain_found": (
        "{aligning} found nothing like a brain.",
        "Check the image, its voxel size and the atlas's species.",
    ),
    "alignment_doubtful": (
        "Its alignment scores {score:.2f}, where scans like it have {usual:.2f}.",
        _OVERLAY,
    ),
    "unusual_view": (
        "It shows {coverage:.0%} of the brain, where most scans show {usual:.0%}.",
        _OVERLAY,
    ),
    "brain_size_implausible": (
        "{aligning} makes the brain {ratio:.2f} times the volume of its target.",
        "Check the voxel size and the species.",
    ),
    "warp_folded": (
        "{aligning} folded the brain, so a coarser warp was kept than other scans get. Its "
        "volumes lean towards the template's.",
        "",
    ),
    "turned": (
        "{aligning} had to turn the image: its axes point {orientation}, not RAS.",
        "Check left and right.",
    ),
    "morphometry_stiffened": (
        "The warp for its volumes folded, and was fitted again {factor} times stiffer.",
        "Its volumes follow its own anatomy less closely than other scans' do.",
    ),
    "partial_view": ("Only {coverage:.0%} of the brain is in view.", ""),
    "study_has_no_anatomicals": (
        "The study has no anatomicals, so it was registered straight to the template.",
        "",
    ),
    "no_anatomical": (
        "It has no usable anatomical, so it was registered straight to the template.",
        _OVERLAY,
    ),
    "anatomical_from_other_session": (
        "Its session has no usable anatomical, so {used} was used.",
        "",
    ),
    "anatomical_flagged": ("Its anatomical is flagged.", ""),
    "unlike_anatomical": (
        "It does not fit its anatomical (score {score:.2f}), so it was registered straight to the "
        "template.",
        "Check that both are of the same animal, and look at its overlay.",
    ),
    # Cleaning.
    "too_few_frames_kept": ("Censoring leaves {kept} of {frames} frames.", ""),
    "too_few_degrees_of_freedom": ("Cleaning leaves only {count} degrees of freedom.", ""),
    "confounds_missing": ("Not to be had in this run, and so not regressed out: {confounds}.", ""),
    "too_few_echoes_for_ica": ("It was not denoised by ICA, which needs three echoes.", ""),
    "little_signal": ("Only {coverage:.0%} of the brain in view has signal.", ""),
}
# What a finding about a registration has as its `moving` and `fixed` image.
IMAGES = {
    "scan": "it",
    "anatomical": "its anatomical",
    "template": "the template",
    "atlas": "the atlas",
    "other_atlas": "the second atlas",
}


def explain(findings: Iterable[Finding], *, advice: bool = True) -> str:
    """Say in sentences what was found out about a scan, worst first.

    Parameters
    ----------
    findings
        The `findings` of a registered anatomical or a preprocessed run.
    advice
        Whether to say also what to do about each.

    Returns
    -------
    str
        The sentences, or an empty string if nothing was found.

    Examples
    --------
    >>> explain([Finding("partial_view", coverage=0.7)])
    'Only 70% of the brain is in view.'
    """
    return " ".join(_sentence(finding, advice) for finding in worst_first(findings))


def _sentence(finding: Finding, advice: bool) -> str:
    fields = {
        name: ", ".join(map(str, value)) if isinstance(value, list) else value
        for name, value in finding.fields.items()
    }
    if "moving" in fields:
        fields["aligning"] = f"Aligning {IMAGES[fields['moving']]} to {IMAGES[fields['fixed']]}"
    if "session" in fields:
        session = fields["session"]
        fields["found"] = f"its session is {session!r}" if session else "it has no ses- label"
    what, to_do = SENTENCES[finding.code]
    return f"{what} {to_do if advice else ''}".format(**fields).strip()

"""The tables that imaging writes. Each measure declares its own, in `rodent_mri.measures`."""

from flows.study.tables.schema import ANIMAL, TIMEPOINT, Column, Table
from rodent_mri.measures.measure import SIDE_MEANING, TableMeasure
from rodent_mri.measures.registry import map_measures, table_measures

SCAN = Column("scan", "string", "The scan's ID: its BIDS name, without the echo.")
RUN = Column("run", "integer", "The BIDS run number; 1 if the name has none.")
TASK = Column("task", "string", "A run's BIDS task label; `rest` if its name has none.")

SCANS = Table(
    "scans",
    "Every image in the BIDS folder, with its status and quality.",
    ("scan",),
    (
        SCAN,
        ANIMAL,
        TIMEPOINT,
        RUN,
        TASK,
        Column("kind", "string", "`anatomical`, `functional` or `other`."),
        Column(
            "status",
            "string",
            "`ok` and `flagged` are analysed; `unused`, `excluded` and `failed` are not.",
        ),
        Column("reason", "string", "Why, and anything else that was noticed."),
        Column("reason_code", "string", "The same as codes for programs, with spaces between."),
        Column("space", "string", "The template that the scan was brought to."),
        Column("anatomical", "string", "The scan through which a run was registered."),
        Column("voxel_scale", "integer", "10 if the header's voxels were ten times true size."),
        Column("voxel_size", "string", "In true mm: left to right, back to front, bottom to top."),
        Column("contrast", "string", "Its BIDS suffix, and the settings that its sidecars give."),
        Column(
            "scan_protocol",
            "string",
            "Shared by analysed scans whose voxel size and contrast agree. The statistics allow "
            "for it.",
        ),
        Column("orientation", "string", "Where the header's axes point; RAS if as labelled."),
        Column("pose_lead", "number", "Its pose's score over the best rival's; 1 is a tie."),
        Column("alignment", "number", "The alignment score, 0 to 1; lower for runs by nature."),
        Column("coverage", "number", "The share of the brain that is in view and has signal."),
        Column("echoes", "integer", "The number of echoes."),
        Column("tr_seconds", "number", "The repetition time."),
        Column("frames", "integer", "Frames acquired."),
        Column("skipped_frames", "integer", "Frames at the start, dropped or before steady state."),
        Column("censored_frames", "integer", "Later frames left out for their DVARS or motion."),
        Column("degrees_of_freedom", "integer", "What censoring, filtering and regression leave."),
        Column("mean_fd_mm", "number", "Mean framewise displacement, before censoring."),
        Column("max_fd_mm", "number", "The largest framewise displacement."),
        Column("tsnr", "number", "Median temporal SNR in the brain, before it is cleaned."),
        Column("t2star_ms", "number", "Median T2* in the brain, if there are several echoes."),
        Column("despiked_fraction", "number", "The share of values that despiking changed."),
        Column("ica_rejected", "integer", "Components removed, if `ica_denoising` is on."),
    ),
)

POSES = Table(
    "poses",
    "A row per pose that was fitted to a scan: the one that was used, and its rivals.",
    key=("scan", "pose"),
    columns=(
        SCAN,
        Column("pose", "integer", "1 for the pose that was used; then its rivals, best first."),
        Column("orientation", "string", "Where the header's axes point in this pose."),
        Column("score", "number", "How well it fits; comparable only within a scan."),
        Column("distance_mm", "number", "How far it puts the brain from where pose 1 does."),
    ),
    refers_to=("scans",),
)

SPACES = Table(
    "spaces",
    "A row per template. Its files are given by their paths in the study folder.",
    key=("space",),
    columns=(
        Column("space", "string", "The template's label."),
        Column("image", "string", "The template."),
        Column("mask", "string", "Its brain mask."),
        Column("labels", "string", "The atlas's labels on it."),
    ),
)


def maps_table() -> Table:
    kinds = "; ".join(f"`{name}`, {m.meaning} ({m.unit})" for name, m in map_measures().items())
    return Table(
        "maps",
        "A row per map of an analysed scan. A voxel of 0 has no value.",
        key=("scan", "kind", "of"),
        columns=(
            *(SCAN, ANIMAL, TIMEPOINT, TASK),
            Column("kind", "string", f"What it shows: {kinds}."),
            Column("of", "string", "The seed region, or the network's number."),
            Column("space", "string", "The template that it is in."),
            Column("file", "string", "Its path in the study folder."),
            Column("sha256", "string", "The file's checksum."),
        ),
        refers_to=("animals", "scans", "spaces"),
    )


VOLUME_SENSITIVITY = Table(
    "volume_sensitivity",
    "What a growth of 10% in each region shows when it is planted in the study's template.",
    key=("space", "region", "side", "design"),
    columns=(
        Column("space", "string", "The template."),
        Column("region", "string", "A named region, or one of your own."),
        Column("side", "string", SIDE_MEANING),
        Column("design", "string", "`within` an animal's visits, or `between` animals."),
        Column("recovered_share", "number", "The change that was found over that planted."),
        Column(
            "rescan_error_percent",
            "number",
            "The SD of the change between two scans that differ only by the study's noise.",
        ),
        Column(
            "smallest_change_percent",
            "number",
            "The true change that one such pair shows four times in five, at p < 0.05.",
        ),
    ),
    refers_to=("spaces",),
)


def measure_table(measure: TableMeasure) -> Table:
    """A measure's own columns, with the keys of the scans that it was taken of."""
    own = [Column(c.name, c.type, c.meaning, label=c.label, unit=c.unit) for c in measure.columns]
    if measure.on == "anatomical":  # Each animal has one anatomical at a time point.
        key, columns = ("animal", "timepoint", *measure.key), (ANIMAL, TIMEPOINT, *own, SCAN)
    else:
        key, columns = ("scan", *measure.key), (SCAN, ANIMAL, TIMEPOINT, RUN, TASK, *own)
    return Table(measure.name, measure.meaning, key, columns, refers_to=("animals", "scans"))


def tables() -> tuple[Table, ...]:
    measures = map(measure_table, table_measures())
    return (SCANS, POSES, *measures, SPACES, maps_table(), VOLUME_SENSITIVITY)

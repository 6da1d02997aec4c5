"""The tables that imaging writes."""

from flows.study.tables.schema import ANIMAL, TIMEPOINT, Column, Table

SCAN = Column("scan", "string", "The scan's ID: its BIDS name, without the echo.")
RUN = Column("run", "integer", "The BIDS run number; 1 if the name has none.")
_SIDE = "`left`, `right` or `both`, of the animal."

SCANS = Table(
    "scans",
    "Every functional run and every anatomical that is used, with its status and quality.",
    ("scan",),
    (
        SCAN,
        ANIMAL,
        TIMEPOINT,
        RUN,
        Column("kind", "string", "`anatomical` or `functional`."),
        Column("status", "string", "`ok` and `flagged` are analysed; `excluded` and `failed` not."),
        Column("reason", "string", "Why, and anything else that was noticed."),
        Column("space", "string", "The template that the scan was brought to."),
        Column("anatomical", "string", "The scan through which a run was registered."),
        Column("voxel_scale", "integer", "10 if the header's voxels were ten times true size."),
        Column("orientation", "string", "Where the header's axes point; RAS if as labelled."),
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

VOLUMES = Table(
    "volumes",
    "Region volumes in each animal's own space, from the anatomicals that are analysed.",
    ("animal", "timepoint", "region", "side"),
    (
        ANIMAL,
        TIMEPOINT,
        Column("region", "string", "A named region, or `brain` for the whole brain."),
        Column("side", "string", _SIDE),
        Column("volume_mm3", "number", "In true mm³; missing if under 90% of it is in view."),
        Column("fraction_of_brain", "number", "The volume over the whole brain's."),
        Column("coverage", "number", "The share of the region that is in view."),
        SCAN,
    ),
    refers_to=("animals", "scans"),
)

CONNECTIVITY = Table(
    "connectivity",
    "Connections between regions in each analysed run: among whole regions, and among halves.",
    ("scan", "kind", "region_a", "side_a", "region_b", "side_b"),
    (
        SCAN,
        ANIMAL,
        TIMEPOINT,
        RUN,
        Column("kind", "string", "`correlation`, or `partial`: given all the other regions."),
        Column("region_a", "string", "The first region."),
        Column("side_a", "string", _SIDE),
        Column("region_b", "string", "The second region."),
        Column("side_b", "string", _SIDE),
        Column("r", "number", "The coefficient; missing if under half of a region has signal."),
        Column("z", "number", "Fisher's z: atanh(r)."),
        Column("coverage_a", "number", "The share of the first region that has signal."),
        Column("coverage_b", "number", "The share of the second region that has signal."),
    ),
    refers_to=("animals", "scans"),
)

TABLES = (SCANS, VOLUMES, CONNECTIVITY)

"""The tables of the voxel-wise tests, and of the maps that they read."""

from flows.study.tables.imaging import SCAN
from flows.study.tables.schema import ANIMAL, TIMEPOINT, Column, Table

SPACE = Column("space", "string", "The template that it is in.")
TEST = (
    Column("analysis", "string", "Its name; its images are in voxelwise/<name>/."),
    Column("timepoint", "string", "The time point, or a change such as `post - pre`."),
    Column("term", "string", "The term that was tested; `mean` is the mean map."),
)

TABLES = (
    Table(
        "spaces",
        "A row per template. Its files are given by their paths in the study folder.",
        key=("space",),
        columns=(
            Column("space", "string", "The template's label."),
            Column("image", "string", "The template."),
            Column("mask", "string", "Its brain mask."),
            Column("labels", "string", "The atlas's labels on it."),
        ),
    ),
    Table(
        "maps",
        "A row per map of an analysed scan. A voxel of 0 has no value.",
        key=("scan", "kind", "of"),
        columns=(
            *(SCAN, ANIMAL, TIMEPOINT),
            Column("kind", "string", "`seed`, `dual_regression`, `network` or `jacobian`."),
            Column("of", "string", "The seed region, or the network's number."),
            SPACE,
            Column("file", "string", "Its path in the study folder."),
            Column("sha256", "string", "The file's checksum."),
        ),
        refers_to=("animals", "scans", "spaces"),
    ),
    Table(
        "specificity",
        "A row per analysed run, by the rule of Grandjean et al. (2023). It needs the SIGMA atlas.",
        key=("scan",),
        columns=(
            *(SCAN, ANIMAL, TIMEPOINT),
            Column("homotopic_r", "number", "The left barrel field's mean r with the right one."),
            Column("cingulate_r", "number", "Its mean r with the left anterior cingulate."),
            Column("class", "string", "`specific`, `unspecific`, `no connectivity` or `spurious`."),
        ),
        refers_to=("animals", "scans"),
    ),
    Table(
        "voxelwise",
        "A row per voxel-wise test.",
        key=("analysis", "timepoint", "term"),
        columns=(
            *TEST,
            Column("formula", "string", "The whole model."),
            Column("direction", "string", "What a positive t means."),
            Column("test", "string", "`t` or `F`."),
            Column("permuted", "string", "`animals`, `litters` or `within litters`."),
            Column("n.animals", "integer", "Animals with a map and every predictor."),
            Column("num.df", "integer", "Numerator degrees of freedom."),
            Column("den.df", "integer", "Denominator degrees of freedom."),
            Column("voxels", "integer", "Voxels tested: those with a value in every animal."),
            Column("permutations", "integer", "Permutations drawn, or all that there are."),
            Column("adj.p.value", "number", "The smallest family-wise corrected p of any voxel."),
            Column("best.p.value", "number", "The smallest p that the design could have given."),
            Column("clusters", "integer", "Its rows in `clusters`."),
            Column("reason", "string", "Why it failed, or could not have been significant."),
        ),
    ),
    Table(
        "clusters",
        "A row per cluster of significant voxels, the largest of each test first.",
        key=("analysis", "timepoint", "term", "cluster"),
        columns=(
            *TEST,
            Column("cluster", "integer", "Its number within the test."),
            Column("voxels", "integer", "Its voxels, which share faces and one sign."),
            Column("volume_mm3", "number", "Its volume in the template, in true mm³."),
            Column("side", "string", "`left` or `right` if 90% of it is there, else `both`."),
            Column("peak_x_mm", "number", "The peak's position in the template, to the right."),
            Column("peak_y_mm", "number", "The peak's position, forwards."),
            Column("peak_z_mm", "number", "The peak's position, upwards."),
            Column("statistic.min", "number", "The lowest t or F in it."),
            Column("statistic.max", "number", "The highest t or F in it."),
            Column("adj.p.value", "number", "The smallest family-wise corrected p in it."),
            Column("regions", "string", "The atlas's labels, with their shares of its voxels."),
        ),
        refers_to=("voxelwise",),
    ),
)

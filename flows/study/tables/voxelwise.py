"""The tables of the voxel-wise tests."""

from flows.study.tables.schema import Column, Table

TEST = (
    Column("analysis", "string", "Its name; its images are in voxelwise/<name>/."),
    Column("timepoint", "string", "The time point, or a change such as `post - pre`."),
    Column("term", "string", "The term that was tested; `mean` is the mean map."),
)

TABLES = (
    Table(
        "voxelwise",
        "A row per voxel-wise test.",
        key=("analysis", "timepoint", "term"),
        columns=(
            *TEST,
            Column("formula", "string", "The whole model."),
            Column("direction", "string", "What a positive t means."),
            Column("test", "string", "`t` or `F`."),
            Column(
                "permuted", "string", "Such as `litters`, `within cages` or `signs of animals`."
            ),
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

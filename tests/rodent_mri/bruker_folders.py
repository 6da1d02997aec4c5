"""ParaVision folders written by hand from the format's rules."""

import numpy as np


def jcamp(path, parameters):
    lines = ["##TITLE=Parameter List", "##JCAMPDX=4.24", "##DATATYPE=Parameter Values"]
    lines += ["##ORIGIN=Bruker BioSpin MRI GmbH", "##OWNER=nmr"]
    for name, value in parameters.items():
        if isinstance(value, np.ndarray):
            shape = ", ".join(map(str, value.shape))
            lines += [f"##${name}=( {shape} )", " ".join(map(str, value.ravel()))]
        else:
            lines.append(
                f"##${name}=" + (f"( 65 )\n{value}" if str(value)[0] == "<" else str(value))
            )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join([*lines, "##END=", ""]))


def write_scan(
    folder,
    data,
    *,
    subject="007",
    sequence="Bruker:EPI",
    echo_ms=(15,),
    tr_ms=1000,
    began="2026-03-13T13:59:01",
    reconstruction=1,
    **visu_pars,
):
    """`data` is (x, y, slices, echoes, repetitions), stored with the echo varying fastest."""
    nx, ny, slices, echoes, repetitions = data.shape
    pdata = folder / f"pdata/{reconstruction}"
    frames = data.transpose(4, 2, 3, 1, 0).reshape(-1, ny, nx)
    slopes = np.abs(frames).max(axis=(1, 2)) / 30000
    groups = f"({echoes}, <FG_ECHO>, <>, 0, 1) ({slices}, <FG_SLICE>, <>, 1, 2)"
    jcamp(
        pdata / "visu_pars",
        {
            "VisuVersion": 3,
            "VisuCreatorVersion": "<6.0.1>",
            "VisuCoreFrameCount": len(frames),
            "VisuCoreDim": 2,
            "VisuCoreSize": np.array([nx, ny]),
            "VisuCoreDimDesc": np.array(["spatial", "spatial"]),
            "VisuCoreExtent": np.array([nx * 0.5, ny * 0.5]),
            "VisuCoreFrameThickness": np.array([0.8]),
            "VisuCoreOrientation": np.tile([-1.0, 0, 0, 0, -1, 0, 0, 0, 1], (slices, 1)),
            "VisuCorePosition": np.array([[4.0, 3.0, k - 2.0] for k in range(slices)]),
            "VisuCoreDataOffs": np.zeros(len(frames)),
            "VisuCoreDataSlope": slopes,
            "VisuCoreWordType": "_16BIT_SGN_INT",
            "VisuCoreByteOrder": "littleEndian",
            "VisuFGOrderDescDim": 3,
            "VisuFGOrderDesc": f"( 3 )\n{groups} ({repetitions}, <FG_CYCLE>, <>, 3, 0)",
            "VisuGroupDepVals": "( 3 )\n(<VisuAcqEchoTime>, 0) (<VisuCoreOrientation>, 0) "
            "(<VisuCorePosition>, 0)",
            "VisuSubjectId": f"<{subject}>",
            "VisuSubjectType": "Quadruped",
            "VisuSubjectPosition": "Head_Prone",
            "VisuStudyDate": f"<{began},618+0900>",
            "VisuAcqSequenceName": f"<{sequence}>",
            "VisuAcqEchoTime": np.array(echo_ms),
            "VisuAcqRepetitionTime": np.array([tr_ms]),
            "VisuAcqScanTime": tr_ms * repetitions,
            **visu_pars,
        },
    )
    interleaved = np.r_[0:slices:2, 1:slices:2]
    # As in a real MSME scan, the list has an entry for each echo of each slice.
    objects = (echoes * interleaved[:, None] + np.arange(echoes)).ravel()
    jcamp(folder / "acqp", {"NR": repetitions, "ACQ_obj_order": objects})
    np.rint(frames / slopes[:, None, None]).astype("<i2").tofile(pdata / "2dseq")
    return pdata / "2dseq"

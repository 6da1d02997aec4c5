"""Downloading an atlas, from a server on this machine."""

import hashlib
import threading
import zipfile
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from atlases import fetch
from atlases.atlas import load_atlas, save_atlas
from atlases.errors import AtlasError
from atlases.phantom import phantom_atlas
from flows.cli.app import main

MEMBERS = {
    "template": "template.nii.gz",
    "labels": "labels.nii.gz",
    "table": "labels.tsv",
    "mask": "mask.nii.gz",
}


@pytest.fixture
def download(tmp_path):
    save_atlas(phantom_atlas(), tmp_path)
    with zipfile.ZipFile(tmp_path / "atlas.zip", "w") as packed:
        for name in MEMBERS.values():
            packed.write(tmp_path / name, f"Release 2/Anatomical/{name}")
    digest = hashlib.md5((tmp_path / "atlas.zip").read_bytes()).hexdigest()
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/atlas.zip"
        sigma = fetch.DOWNLOADS["sigma-v2"]
        yield replace(sigma, url=url, checksum=f"md5:{digest}", members=MEMBERS)
        server.shutdown()


def test_the_command_shows_the_licence_and_downloads_once(download, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(fetch.DOWNLOADS, "sigma-v2", download)
    for study in (str(tmp_path / "first"), str(tmp_path / "second")):
        main(["init", study])
        assert main(["atlas", "fetch", study, "sigma-v2", "--cache", str(tmp_path / "cache")]) == 0
        (tmp_path / "atlas.zip").unlink(missing_ok=True)
    said = capsys.readouterr().err
    assert download.licence in said
    assert download.citation in said
    assert load_atlas(tmp_path / "second" / "atlas").label_names == phantom_atlas().label_names


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: replace(d, checksum="md5:" + "0" * 32), "does not match its checksum"),
        (lambda d: replace(d, url=d.url + ".gone"), "could not be downloaded"),
    ],
)
def test_a_bad_download_leaves_nothing_behind(download, tmp_path, change, message):
    with pytest.raises(AtlasError, match=message):
        fetch.fetch(change(download), tmp_path / "cache")
    assert list((tmp_path / "cache").glob("*")) == []

import hashlib
import json
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

from sbnn import InputError
from sbnn.evaluation import splits, uci
from tests.helpers import wave


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A made-up set called yacht, on a local server."""
    path = tmp_path / "yacht.txt"
    np.savetxt(path, np.column_stack(wave(15)))
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.delenv("SBNN_DATA_DIR", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
    monkeypatch.setattr(uci, "_ADDRESS", f"http://127.0.0.1:{server.server_port}/{{folder}}.txt")
    monkeypatch.setitem(uci.SETS, "yacht", 1)
    monkeypatch.setitem(uci.SHA256, "yacht", hashlib.sha256(path.read_bytes()).hexdigest())
    yield path
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize(
    ("rows", "first"), [(506, [431, 115, 470]), (45730, [27343, 33875, 31047])]
)
def test_standard_splits_are_the_published_ones(rows, first):
    assert splits.standard_split(rows, 0).test[:3].tolist() == first


def test_shifted_splits_follow_the_most_correlated_column():
    y = np.arange(20.0)
    X = np.c_[y > 9, np.random.default_rng(0).random(20), -(y**3)]
    assert splits.named_split(X, y, "edge").test.tolist() == [2, 1, 0]
    assert sorted(splits.named_split(X, y, "gap").test) == list(range(7, 14))


def test_a_download_is_checked_and_cached(served):
    assert uci.load_uci("yacht")[1] == pytest.approx(wave(15)[1])
    served.unlink()
    assert len(uci.load_uci("yacht")[1]) == 15


def test_a_wrong_checksum_or_a_failed_download_says_what_to_do(served, monkeypatch):
    served.write_text("1 2\n")
    with pytest.raises(InputError, match=r"wrong checksum.*SBNN_DATA_DIR"):
        uci.load_uci("yacht")
    served.unlink()
    with pytest.raises(InputError, match=r"Could not download.*SBNN_DATA_DIR"):
        uci.load_uci("yacht")
    monkeypatch.setenv("SBNN_DATA_DIR", str(served.parent))
    with pytest.raises(InputError, match="does not exist"):
        uci.load_uci("yacht")


def test_the_command_resumes_and_gives_standard_errors(served, sbnn_cli):
    (first,) = json.loads(sbnn_cli("benchmark", "yacht", "--splits", "0", "--json").out)
    (both,) = json.loads(sbnn_cli("benchmark", "yacht", "--splits", "0-1", "--json").out)
    assert (
        json.loads((served.parent / "results" / "default.yacht.0.json").read_text())["seconds"]
        == first["seconds"]
    )
    assert both["ll_se"] == pytest.approx(abs(both["ll"] - first["ll"]))
    assert "edge" in sbnn_cli("benchmark", "yacht", "--shifted").out
    assert "Unknown data set 'mnist'" in sbnn_cli("benchmark", "mnist", fails=True).err

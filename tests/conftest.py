import os

# Before NumPy and JAX start: the tests share the cores between processes.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

from typing import NamedTuple

import pytest
from hypothesis import settings

from sbnn.cli import run

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def sbnn_cli(capsys, tmp_path, monkeypatch):
    """Runs a command in this process, from an empty folder."""
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments, fails=False):
        outcome = Outcome(run([str(argument) for argument in arguments]), *capsys.readouterr())
        assert (outcome.status != 0) == fails, outcome.err
        return outcome

    return invoke


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))

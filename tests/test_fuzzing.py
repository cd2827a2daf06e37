"""Whatever our own parsers are given, they answer with a result or with one of our errors."""

import json
from contextlib import suppress
from functools import reduce
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open
from safetensors.numpy import save_file

import sbnn
from sbnn import SbnnError
from sbnn.parsing.frames import read_texts
from sbnn.parsing.inferring import Conventions, infer_spellings
from sbnn.parsing.spelling import Spelling
from sbnn.priors.parsing import parse_prior
from sbnn.storage import model_file
from tests.helpers import plant, prior_alone
from tests.reading.test_hard_files import ALIGNED
from tests.reading.test_reading import SAME, read

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::sbnn.SbnnWarning")]
FILES = Path(__file__).parent / "storage" / "files"
BITS = [
    *"0129.,:-+/*()[]=<>%$#'\" \t\n;eE_\0é٣−",
    "1e999",
    "000",
    "nan",
    "inf",
    "T",
    "Z",
    "**",
    "None",
]


def mutations(samples, count):
    rng = np.random.default_rng(0)
    for _ in range(count):
        text = samples[rng.integers(len(samples))]
        for _ in range(rng.integers(1, 4)):
            at = rng.integers(len(text) + 1)
            text = (
                text[:at]
                + BITS[rng.integers(len(BITS))] * rng.integers(3)
                + text[at + rng.integers(3) :]
            )
        yield text


def test_spellings():
    samples = ["1,234.5", "(12 %)", "1:02:03", "2 days 01:00:00", "45292.5", "25 Jan 2024 10:30 pm"]
    samples += ["2024-01-25T10:30:00+01:00", "13/01/24", "2023-Q4", "€1 234,5", "1e-5", "Feb 2024"]
    for sample in samples:
        for at, text in enumerate(mutations([sample], 150)):
            table = pd.DataFrame({"x": [sample, text][at % 2 :]})
            known = [{}, {"x": Spelling("number")}, {"x": Spelling("date")}][at % 3]
            with suppress(SbnnError):
                assert len(read_texts(table, infer_spellings(table, Conventions(), known))) == len(
                    table
                )


def test_text_files(tmp_path):
    for text in mutations([*SAME.values(), *list(ALIGNED.values()) * 5], 400):
        (tmp_path / "t.csv").write_text(text, "utf-8")
        with suppress(SbnnError):
            assert read(tmp_path / "t.csv")


def test_rules():
    inputs = {"a": [0, 10], "b c": [0, 10], "d": {"levels": ["x", "y"]}}
    for text in mutations(
        ["a + `b c` == 10", "a <= 0.6 * (a - 1) / 2", "1 < a < 5", "y >= 8"], 1500
    ):
        for kind in ("rules", "limits"):
            with suppress(SbnnError):
                assert sbnn.Campaign(inputs, {"y": "max"}, **{kind: [text]}).columns


def test_kernels():
    X, y = plant(12)
    samples = ["RBF(2, columns=['load', 1]) + Linear(amplitude=3)", "Matern(nu=1.5) * Constant()"]
    samples += ["Periodic(timedelta(days=7), columns='day')", "RationalQuadratic(alpha=2/3)"]
    for text in mutations(samples, 3000):
        with suppress(SbnnError):
            assert np.isfinite(prior_alone(prior=parse_prior(text)).fit(X, y).predict(X)).all()


@pytest.mark.filterwarnings("ignore:overflow:RuntimeWarning")
@pytest.mark.parametrize("name", ["1-paper", "2-mixture", "2-forecaster"])
def test_model_files(tmp_path, name):
    rng, path, original = np.random.default_rng(0), tmp_path / "m", FILES / f"version-{name}.sbnn"
    data = original.read_bytes()
    for at in rng.integers(min(len(data), 20_000), size=200):
        path.write_bytes(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :] * (at % 2))
        with pytest.raises(SbnnError):
            sbnn.load(path)

    # With a checksum that fits, so that the change reaches the records.
    with safe_open(original, "numpy") as file:
        metadata, arrays = file.metadata(), {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118

    def places(node, above=()):
        for key in (
            node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
        ):
            yield from ((*above, key), *places(node[key], (*above, key)))

    every = list(places(json.loads(metadata["content"])))
    for at in rng.integers(len(every), size=500):
        *above, key = every[at]
        content = json.loads(metadata["content"])
        reduce(lambda node, own: node[own], above, content)[key] = [None, -1, "x", [], {}, 1e300][
            rng.integers(6)
        ]
        content = json.dumps(content)
        save_file(
            arrays,
            path,
            metadata | {"content": content, "sha256": model_file._checksum(content, arrays)},
        )
        with suppress(SbnnError):
            assert sbnn.load(path)

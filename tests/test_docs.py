import re
import runpy
from pathlib import Path

import pytest
import typer

import sbnn
from sbnn.cli import app
from sbnn.estimators import Estimator

ROOT = Path(__file__).parents[1]
PAGES = [
    # Those pages have several whole fits, or one of a real portfolio.
    pytest.param(
        page, marks=[pytest.mark.slow] * (page.stem in ("intervals", "networks", "questions"))
    )
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if "```python" in page.read_text("utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_code_runs_and_draws_its_pictures(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    code = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
    exec(compile(code, page.name, "exec"), {"__name__": "page"})
    assert capsys.readouterr().out
    for picture in re.findall(r'savefig\("(.*?)"', code):
        assert (tmp_path / picture).exists()
        assert (ROOT / "docs" / "img" / picture).exists()


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_an_example_ends_in_a_picture(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(example))
    assert (tmp_path / f"{example.stem}.png").stat().st_size > 10_000


def test_the_reference_has_every_public_name():
    text = (ROOT / "docs" / "reference.md").read_text("utf-8")
    names = [
        name
        for module in (sbnn, sbnn.functional, sbnn.kernels, sbnn.priors, sbnn.plots)
        for name in module.__all__
    ]
    names += [*sbnn.SBNNRegressor().get_params()]
    for public in (Estimator, sbnn.SBNNRegressor, sbnn.SBNNClassifier, sbnn.Predictive):
        names += [
            name for name, value in vars(public).items() if callable(value) and name[0] != "_"
        ]
    assert [name for name in names if not re.search(rf"`{name}\b", text)] == []


def test_the_command_reference_has_every_option():
    text = (ROOT / "docs" / "commands.md").read_text("utf-8")
    commands = typer.main.get_command(app).commands
    flags = {
        p.opts[0] for command in commands.values() for p in command.params if p.opts[0][0] == "-"
    }
    assert [name for name in (*commands, *flags) if name not in text] == []

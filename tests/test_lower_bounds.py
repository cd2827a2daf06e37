"""The oldest versions that pyproject.toml allows do each command's job."""

import subprocess
import tomllib
import venv
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from tests.helpers import plant

ROOT = Path(__file__).parents[1]
COMMANDS = """
--help
fit --help
demo
fit t.xlsx -t output --ignore remark --max-steps 100 -o m.sbnn
fit t.csv -t site --ignore remark --max-steps 100 -o c.sbnn
fit t.parquet -t output --ignore remark --recipe paper --max-steps 50 -o p.sbnn
predict m.sbnn t.csv -o out.xlsx
predict m.sbnn t.xlsx -o out.parquet
predict c.sbnn t.parquet -o out.csv
explain m.sbnn t.csv --row 2 --plot e.png
check m.sbnn t.csv --by day
export m.sbnn -o m.onnx
inspect m.sbnn
total m.sbnn t.csv --by site -o totals.csv
invert m.sbnn t.csv --solve-for load -o found.csv
evaluate t.csv -t output --ignore remark --max-steps 0 --folds 2 --report r.html
forecast days.csv --time day -t y --horizon 7 --holidays SE -o f.csv --plot f.png --save f.sbnn
update f.sbnn days.csv -o g.sbnn
predict g.sbnn --horizon 7 -o g.csv
plan campaign.toml -n 6 -o runs.xlsx
plan campaign.toml t.csv -n 2 -o next.csv
suggest m.sbnn t.csv -n 2
update m.sbnn t.csv -o u.sbnn
tune t.csv -t output --ignore remark --max-steps 0 --trials 2 -o k.sbnn
benchmark --help
"""
IN_PYTHON = """
import holidays, socket, threading, uvicorn, sbnn
from http.client import HTTPConnection
from sbnn.web.app import create_app

listener = socket.create_server(("127.0.0.1", 0))
server = uvicorn.Server(uvicorn.Config(create_app(sbnn.load("m.sbnn"))))
threading.Thread(target=server.run, args=([listener],), daemon=True).start()
connection = HTTPConnection(*listener.getsockname())
connection.request("POST", "/file", open("t.csv", "rb").read())
assert connection.getresponse().status == 200
assert len(holidays.country_holidays("SE", years=2024)) < 20
"""


@pytest.mark.slow
def test_each_command_runs_on_the_lower_bounds(tmp_path):
    def run(program, *arguments):
        command = [tmp_path / "env" / "bin" / program, *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, (arguments, done.stderr)

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = (project["optional-dependencies"][name] for name in ("onnx", "tune", "web"))
    oldest = [
        own.replace(">=", "==") for each in (project["dependencies"], *extras) for own in each
    ]
    venv.create(tmp_path / "env", with_pip=True)
    run("pip", "install", "--only-binary", ":all:", *oldest, ROOT)

    X, y = plant(60)
    table = X.assign(output=y, remark="<r><t>x</t></r>")
    table.to_csv(tmp_path / "t.csv", index=False)
    table.to_excel(tmp_path / "t.xlsx", index=False, engine="openpyxl")
    table.to_parquet(tmp_path / "t.parquet")
    days = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=60), "y": y})
    days.to_csv(tmp_path / "days.csv", index=False)
    campaign = '[inputs]\nload = [100, 5000]\n[goals]\noutput = "max"\n'
    (tmp_path / "campaign.toml").write_text(campaign)
    for command in COMMANDS.strip().splitlines():
        run("sbnn", *command.split())
    run("python", "-c", IN_PYTHON)
    assert openpyxl.load_workbook(tmp_path / "out.xlsx").active["F2"].value == table["remark"][0]
    from_text, from_book = (
        pd.read_excel(tmp_path / "out.xlsx", engine="openpyxl"),
        pd.read_parquet(tmp_path / "out.parquet"),
    )
    assert from_text["output_mean"].to_numpy() == pytest.approx(from_book["output_mean"])

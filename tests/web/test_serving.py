"""A real server, on a loopback port of its own."""

import json
import shutil
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection

import numpy as np
import pandas as pd
import pytest
import uvicorn

from sbnn import SBNNClassifier, limits
from sbnn.web.app import create_app
from tests.helpers import plant, prior_alone

MARKUP = "<img src=x onerror=alert(1)>"
X, Y = plant(100)
X = X.replace({"site": {"Côte": MARKUP}}).rename(columns={"age": "<b>age</b>"})
RECORDS = X.astype({"day": str}).to_dict("records")


@contextmanager
def served(model):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(create_app(model), log_level="warning"))
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        try:
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            thread.join()


def ask(port, path, body=None, **headers):
    connection = HTTPConnection("127.0.0.1", port, timeout=60)
    data = body if isinstance(body, bytes | None) else json.dumps(body)
    connection.request("GET" if body is None else "POST", path, data, headers)
    response = connection.getresponse()
    content = response.read()
    connection.close()
    return response.status, json.loads(content) if content[:1] in b"[{" else content


@pytest.fixture(scope="module")
def model():
    return prior_alone().fit(X, Y)


@pytest.fixture(scope="module")
def port(model):
    with served(model) as own:
        yield own


def test_concurrent_clients_get_pythons_answers(model, port):
    with ThreadPoolExecutor(8) as pool:
        replies = pool.map(lambda at: ask(port, "/predict", RECORDS[at : at + 4]), range(0, 100, 4))
    found = pd.DataFrame([record for _, records in replies for record in records])
    assert found["output_mean"].to_numpy() == pytest.approx(model.predict(X))
    assert found[["output_lower", "output_upper"]].to_numpy() == pytest.approx(
        model.predict_interval(X)
    )
    assert ask(port, "/predict", []) == (200, [])


@pytest.mark.parametrize(
    ("change", "column"),
    [
        ({"load": "heavy"}, "load"),
        ({"load": [1]}, "load"),
        ({"load": 10**400}, "load"),
        ({"load": float("inf")}, "load"),
        ({"day": 5}, "day"),
        ({"day": "soon"}, "day"),
        ({"site": {}}, "site"),
    ],
)
def test_a_bad_record_is_named_and_the_server_goes_on(port, change, column):
    status, reply = ask(port, "/predict", [RECORDS[0], RECORDS[1] | change])
    assert status == 422
    assert f"'{column}'" in reply["error"]
    assert "row 1" in reply["error"]
    assert ask(port, "/predict", [RECORDS[1] | {column: None}])[0] == 200


def test_other_bad_requests_are_refused(port, monkeypatch):
    assert ask(port, "/predict", b"{oops")[0] == 400
    assert ask(port, "/predict", RECORDS[0])[0] == ask(port, "/predict", [{}])[0] == 422
    assert ask(port, "/model", Host="elsewhere.example")[0] == 400
    assert ask(port, "/model", Host=f"LOCALHOST:{port}")[0] == 200
    status, reply = ask(port, "/file?name=a.csv", b"a,b\n1,2\n")
    assert (status, reply["error"][:24]) == (422, "The file: Missing column")
    monkeypatch.setattr(limits, "REQUEST_BYTES", 500)
    assert ask(port, "/predict", RECORDS[:20])[0] == 413


def test_no_training_row_is_sent_out(port):
    sent = json.dumps([ask(port, "/model"), ask(port, "/view", [RECORDS[0] | {"load": 1.0}])])
    assert sum(str(load) in sent for load in X["load"]) <= 3


def test_the_command_serves_on_loopback_and_names_its_extra(model, sbnn_cli, monkeypatch):
    model.save("m.sbnn")
    command = [sys.executable, "-m", "sbnn", "serve", "m.sbnn", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            port = int(process.stderr.readline().split("http://127.0.0.1:")[1].split("/")[0])
            assert ask(port, "/predict", RECORDS[:1])[1][0]["output_mean"] == pytest.approx(
                model.predict(X[:1])[0]
            )
        finally:
            process.terminate()
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert "sbnn[web]" in sbnn_cli("serve", "m.sbnn", fails=True).err


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


def opened(browser, port):
    page, requests, faults = browser.new_page(viewport={"width": 360, "height": 740}), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: faults.append(error))
    page.goto(f"http://127.0.0.1:{port}/")
    page.wait_for_selector(".headline")
    return page, requests, faults


def test_the_page_works_by_keyboard_on_a_phone(browser, model, port, tmp_path):
    page, requests, faults = opened(browser, port)
    for key in ("Tab", "Space", "Tab", "Tab", "Tab", "Tab"):
        page.keyboard.press(key)
    page.keyboard.type("90000")
    page.get_by_text("B: The model doesn't know this case well: load is 90000;").first.wait_for()
    assert "From A to B, output changes by +" in page.locator(".change").inner_text()
    page.get_by_label("site", exact=True).select_option(MARKUP)
    assert page.locator("img, legend b, th b").count() == 0
    assert page.get_by_role("rowheader", name="<b>age</b>").count() == 1
    assert page.evaluate("() => document.documentElement.scrollWidth") <= 360

    X.to_csv(tmp_path / "new.csv", index=False, sep=";")
    page.set_input_files("#file", tmp_path / "new.csv")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download its predictions").press("Enter")
    assert pd.read_csv(download.value.path())["output_mean"].to_numpy() == pytest.approx(
        model.predict(X)
    )
    assert all(f"//127.0.0.1:{port}/" in url for url in requests)
    assert not faults


@pytest.mark.parametrize("kind", ["two classes", "three classes", "a count and an amount"])
def test_the_page_shows_each_kind_of_target(browser, kind):
    rng = np.random.default_rng(0)
    if "classes" in kind:
        labels = ["low", MARKUP, "top"][: 2 + ("three" in kind)]
        grades = pd.qcut(Y, len(labels), labels=labels).astype(str)
        model = SBNNClassifier(max_steps=0, random_state=0).fit(X, grades)
    else:
        y = {"n": rng.poisson(Y / 3), "cost": rng.gamma(2, Y) * (rng.random(100) < 0.6)}
        model = prior_alone().fit(X, pd.DataFrame(y))
    with served(model) as port:
        page, _, faults = opened(browser, port)
        page.get_by_label("Compare two settings").check()
        page.wait_for_selector(".headline.b")
        assert page.locator("section").count() == len(model.joint_.models)
        assert page.locator(".change").count() == ("three" not in kind) * len(model.joint_.models)
        assert "NaN" not in page.inner_text("main")
        assert not faults
        assert not page.locator("img").count()
        page.close()

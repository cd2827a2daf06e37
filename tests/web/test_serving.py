"""A real server, on a loopback port of its own."""

import io
import json
import logging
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
        # Setting up logging anew closes the old handlers, and absl's then closes pytest's stream.
        config = uvicorn.Config(create_app(model), log_level="warning", log_config=None)
        server = uvicorn.Server(config)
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
    page.locator("#glance").get_by_text(
        "B: The model doesn't know this case well: load is 90000;"
    ).wait_for()
    assert "From A to B, output changes by +" in page.locator(".change").inner_text()
    page.get_by_label("site", exact=True).select_option(MARKUP)
    assert page.locator("img, legend b, th b").count() == 0
    assert page.get_by_role("rowheader", name="<b>age</b>").count() == 1
    assert page.evaluate("() => document.documentElement.scrollWidth") <= 360

    X.to_csv(tmp_path / "new.csv", index=False, sep=";")
    page.set_input_files("#file", tmp_path / "new.csv")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download its predictions").press("Enter")
    assert pd.read_csv(download.value.path(), sep=";")["output_mean"].to_numpy() == pytest.approx(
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
        assert page.locator(".change").count() == len(model.joint_.models)
        assert page.locator(".change").first.inner_text() == "A and B are the same."
        assert "NaN" not in page.inner_text("main")
        assert not faults
        assert not page.locator("img").count()
        page.close()


def test_another_sites_page_is_refused_and_a_hang_up_is_quiet(port, monkeypatch):
    logged = []
    monkeypatch.setattr(logging.getLogger("uvicorn.error"), "handle", logged.append)
    for origin, status in (
        ("https://elsewhere.example", 403),
        ("null", 403),
        (f"http://127.0.0.1:{port}", 200),
    ):
        assert ask(port, "/predict", RECORDS[:1], Origin=origin)[0] == status
    with socket.create_connection(("127.0.0.1", port)) as client:
        client.sendall(b"POST /file HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\nabc")
    with served(prior_alone(exposure="load").fit(X, Y.round())) as own:
        status, reply = ask(own, "/view", [RECORDS[0] | {"load": 1e300}])
    assert status == 422 and "'load' is too large" in reply["error"]
    assert not [own for own in logged if own.exc_info]


def test_a_european_file_comes_back_in_its_own_convention(model, port):
    content = X.to_csv(index=False, sep=";", decimal=",").encode("utf-8-sig")
    status, reply = ask(port, "/file?name=a.csv&decimal=comma", content)
    assert status == 200 and reply.startswith(b"\xef\xbb\xbf")
    found = pd.read_csv(io.BytesIO(reply), sep=";", decimal=",")
    assert found["output_mean"].to_numpy() == pytest.approx(model.predict(X))


def test_each_problem_with_an_upload_has_a_way_on(browser, model, port, tmp_path):
    page, _, faults = opened(browser, port)

    def uploaded(name=None, content=None, button="Download its predictions"):
        if name:
            (tmp_path / name).write_bytes(content)
            page.set_input_files("#file", tmp_path / name)
        page.get_by_role("button", name=button).click()
        page.wait_for_selector("#uploaded p")
        return page.inner_text("#uploaded")

    assert "This is not a table" in uploaded("cat.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR")
    assert "no rows" in uploaded("header.csv", X[:0].to_csv(index=False).encode())
    odd = X[:9].astype({"load": object}).assign(remarks="é")
    odd.loc[:1, "load"] = "tbd", 90000
    assert "--" not in uploaded("odd.csv", odd.to_csv(index=False).encode("cp1252"))
    uploaded(button="Western European")
    said = uploaded(button="Take “tbd” as not known")
    assert "Predicted 9 rows" in said and "doesn't know" in said and "The total of output" in said
    (tmp_path / "odd.csv").write_text(X.to_csv(index=False), "utf-8")
    assert "Choose it again" in uploaded()

    with pd.ExcelWriter(book := io.BytesIO()) as writer:
        X[:3].to_excel(writer, sheet_name="May", index=False)
        X[:5].to_excel(writer, sheet_name="June", index=False)
    uploaded("two.xlsx", book.getvalue())
    said = uploaded(button="Use the sheet June")
    assert f"expected to be {model.predict(X[:5]).sum():.1f}"[:-2] in said
    assert not faults


def test_controls_fit_their_columns_and_the_answer_stays_in_view(browser):
    rng = np.random.default_rng(0)
    more = {"year": rng.integers(2001, 2009, 100), "lit": rng.integers(2, size=100)}
    table = X.assign(**more, **{f"dial {at}": rng.random(100) for at in range(8)})
    with served(prior_alone().fit(table, Y)) as port:
        page, _, faults = opened(browser, port)
        year = page.get_by_label("year", exact=True)
        assert year.input_value().isdigit() and year.get_attribute("step") == "1"
        assert "seen from 2001 to 2008" in page.inner_text("#controls")
        assert page.get_by_role("switch").count() == 1
        assert page.locator("#results polyline").count() == 1

        page.route("**/view*", lambda route: held.append(route), times=1)
        held = []
        page.get_by_label("dial 7", exact=True).fill("0.5")
        assert page.locator("#outdated").is_visible()
        assert 0 <= page.locator("#glance").bounding_box()["y"] < 1 < page.evaluate("scrollY")
        while not held:
            page.wait_for_timeout(10)
        held[0].continue_()

        page.get_by_label("day", exact=True).fill("0020-03-01")
        page.wait_for_selector("#outdated", state="hidden")
        assert page.locator("#fault").is_hidden() and "day is missing" in page.inner_text("#glance")

        compare = page.get_by_label("Compare two settings")
        compare.check()
        page.get_by_label("year, setting B", exact=True).fill("2015")
        compare.uncheck()
        compare.check()
        assert page.get_by_label("year, setting B", exact=True).input_value() == "2015"
        assert not faults
        page.close()

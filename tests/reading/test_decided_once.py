"""A record's answer is the same alone or among others, by every way in."""

from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import sbnn
from sbnn import InputError
from tests.export.test_onnx import feed
from tests.helpers import prior_alone
from tests.web.test_serving import ask, served

# For each column: the texts that a model may be fitted on, and the cells that it is then asked.
FITTED = {
    "size": [["0.5", "12.25", "300"], ["0,5", "1.200,5", "30"], ["1,200", "7.5"], ["5%", "80%"]],
    "day": [
        ["25/01/2024", "03/04/2024"],
        ["01/25/2024", "03/04/2024"],
        ["2024-01-25", "2024-04-03"],
    ],
    "region": [["NA", "EU", "AS"], ["Li", "Na", "K", "NA"], ["North   ", "South   "]],
}
ASKED = {
    "size": ["1,250", "1,5", "1.250", "0.5", "12%", "7", "n/a", "1.234,5"],
    "day": ["01/02/2024", "01/25/2024", "25/01/2024", "2024-02-03", "3 Feb 24", "45300", ""],
    "region": ["NA", "Na", "EU", "north", "North   ", "  South", "n/a", "Mars", ""],
}


def fitted(seed):
    rng = np.random.default_rng(seed)
    texts = {name: each[(seed + at) % len(each)] for at, (name, each) in enumerate(FITTED.items())}
    X = pd.DataFrame({name: rng.choice(own, 60) for name, own in texts.items()})
    X = X.astype({"region": "category"}) if "North   " in texts["region"] else X
    y = sum(pd.factorize(own)[0] for _, own in X.items()) + 0.1 * rng.normal(size=60)
    return prior_alone().fit(X, y), rng


def alone(model, record):
    try:
        return model.predict(record)[0]
    except InputError:
        return np.nan


@pytest.mark.parametrize("seed", range(4))
def test_no_record_changes_how_another_is_read(sbnn_cli, seed):
    model, rng = fitted(seed)
    rows = pd.DataFrame({name: rng.choice(own, 90) for name, own in ASKED.items()})
    means = np.array([alone(model, record) for record in rows.to_dict("records")])
    good, expected = rows[~np.isnan(means)], pytest.approx(means[~np.isnan(means)], abs=1e-4)
    assert 10 < len(good) < len(rows)
    assert model.predict(good) == expected
    assert model.predict(pd.concat([good] * 30))[: len(good)] == expected
    for at in np.flatnonzero(np.isnan(means))[:10]:
        with pytest.raises(InputError):
            model.predict(pd.concat([good, rows.iloc[[at]]]))

    model.save("m.sbnn")
    good.assign(id=1).to_csv("t.csv", index=False)
    sbnn_cli("predict", "m.sbnn", "t.csv", "-o", "out.csv")
    assert pd.read_csv("out.csv")["y_mean"].to_numpy() == expected

    with served(model) as port:
        answers = ask(port, "/predict", good.to_dict("records"))[1]
    assert [own["y_mean"] for own in answers] == expected

    sbnn.export_onnx(model, "m.onnx")
    session = onnxruntime.InferenceSession("m.onnx")
    typed = model.joint_.schema.select(good).assign(region=good["region"])
    assert session.run(["mean"], feed(session, typed))[0] == expected
    assert session.run(["mean"], feed(session, typed[:1].assign(region="")))[0].shape == (1,)


def test_a_trained_level_is_that_level_everywhere():
    X = pd.DataFrame({"region": pd.Categorical(["NA", "EU", "AS"] * 20)})
    model = prior_alone().fit(X, np.tile([15, 5, 8], 20) + np.linspace(-0.1, 0.1, 60))
    for rows in (1, 201):
        asked = pd.DataFrame({"region": ["NA"] * rows})
        assert model.predict(asked) == pytest.approx(15, abs=0.1)


def test_each_way_in_words_its_own_way_on(sbnn_cli):
    model = prior_alone().fit(pd.DataFrame({"x": np.arange(20.0)}), np.arange(20.0) % 7)
    model.save("m.sbnn")
    Path("t.csv").write_text(text := 'x,z\n"1,250",a\n')
    with pytest.raises(InputError, match="Convert the column") as fault:
        model.predict({"x": "1,250"})
    assert fault.value.choices == {"decimal": (".", ",")}
    assert "--decimal . or --decimal ," in sbnn_cli("predict", "m.sbnn", "t.csv", fails=True).err
    with served(model) as port:
        uploaded, sent = (
            ask(port, "/file", text.encode())[1],
            ask(port, "/predict", [{"x": "1,250"}])[1],
        )
    # The page shows these as buttons.
    assert uploaded["choices"] == {"decimal": [".", ","]}
    assert "--decimal" not in uploaded["error"]
    assert "JSON number" in sent["error"]
    assert sent["choices"] == {"decimal": [".", ","]}

"""Results on disk, a file for each case, so that any run can be stopped and resumed."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from sbnn.files import atomic_path

RESULTS = Path("results")


def recorded(
    topic: str, case: dict[str, Any], work: Callable[..., dict[str, Any]], *arguments: Any
) -> None:
    path = RESULTS / topic / (".".join(map(str, case.values())) + ".json")
    if not path.exists():
        figures = case | work(*arguments)
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(path) as scratch:
            scratch.write_text(json.dumps(figures))
    print(path.read_text()[:1000], flush=True)


def records(topic: str = "") -> pd.DataFrame:
    return pd.DataFrame(
        [json.loads(path.read_text()) for path in sorted((RESULTS / topic).glob("*.json"))]
    )

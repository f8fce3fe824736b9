"""A round's way into a real Label Studio and back. Set LABEL_STUDIO to its program.

It needs an environment of its own: `python -m venv ls && ls/bin/pip install label-studio`.
"""

import io
import json
import os

import numpy as np
import pytest
import requests
from lab import ask_for_round, free_port, started
from PIL import Image

from sparsesurg.commands.cli import main
from sparsesurg.study.runlength import to_brush

PROGRAM = os.environ.get("LABEL_STUDIO")
TOKEN = "a" * 40
OFFLINE = {
    "COLLECT_ANALYTICS": "false",
    "LATEST_VERSION_CHECK": "false",
    "SENTRY_DSN": "",
    "FRONTEND_SENTRY_DSN": "",
    "FEATURE_FLAGS_OFFLINE": "true",
}
pytestmark = pytest.mark.skipif(not PROGRAM, reason="set LABEL_STUDIO to its program")


@pytest.fixture
def call(tmp_path):
    """Makes a request of a Label Studio on loopback, which serves the rounds as the docs say."""
    port, session = free_port(), requests.Session()
    session.trust_env, session.headers["Authorization"] = False, f"Token {TOKEN}"
    (tmp_path / "state/rounds").mkdir(parents=True)
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "PYTHONUNBUFFERED": "1"} | OFFLINE
    env["LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED"] = "true"
    env["LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT"] = str(tmp_path / "state/rounds")
    command = [PROGRAM, "start", "--no-browser", "--internal-host=127.0.0.1", f"--port={port}"]
    command += [f"--data-dir={tmp_path / 'data'}", "--enable-legacy-api-token"]
    command += ["--username=a@example.org", "--password=a-password", f"--user-token={TOKEN}"]

    def request(path, body=None):
        method = "GET" if body is None else "POST"
        return session.request(method, f"http://127.0.0.1:{port}{path}", json=body)

    with started(command, "Quit the server", tmp_path / "log", env):
        yield request


def test_a_round_trip(call, folder, tmp_path):
    predicted = np.zeros((48, 64), np.uint8)
    predicted[8:20, 10:40], predicted[30:, 50:] = 1, 2
    study, _ = folder.write("study.yaml", "tools: [Grasper, Specimen Bag]").open()
    asked = ask_for_round(study, tmp_path / "state", [5, 10, 15, 20], [predicted] * 4).folder

    interface = (asked / "label_studio.xml").read_text()
    project = call("/api/projects", {"title": "round 1", "label_config": interface}).json()["id"]
    tasks = json.loads((asked / "label_studio.json").read_text())
    assert call(f"/api/projects/{project}/import", tasks).json()["prediction_count"] == 4
    image = tasks[0]["data"]["image"]
    assert not call(image).ok  # the two variables are not enough
    assert call("/api/storages/localfiles", {"project": project, "path": str(asked)}).ok
    assert Image.open(io.BytesIO(call(image).content)).size == (64, 48)

    accepted, corrected, emptied, _ = (
        call(f"/api/tasks/{task['id']}").json()
        for task in call(f"/api/tasks?project={project}").json()["tasks"]
    )
    moved = np.roll(predicted == 1, 5, 0)
    corrected["predictions"][0]["result"][0]["value"]["rle"] = to_brush(moved)
    emptied["predictions"][0]["result"] = []
    for task in (accepted, corrected, emptied):
        result = task["predictions"][0]["result"]
        assert call(f"/api/tasks/{task['id']}/annotations", {"result": result}).ok
    export = call(f"/api/projects/{project}/export?exportType=JSON&download_all_tasks=true")
    (tmp_path / "export.json").write_bytes(export.content)

    state = f"--state={tmp_path / 'state'}"
    main(["import", "label-studio", str(tmp_path / "export.json"), str(folder.root), state])
    masks = {int(p.stem): np.array(Image.open(p)) for p in folder.root.glob("masks/a/*.png")}
    assert masks.keys() == {5, 10, 15}
    assert np.array_equal(masks[5], predicted)
    assert np.array_equal(masks[10], moved + 2 * (predicted == 2))
    assert not masks[15].any()

"""Two real workers on loopback."""

import json
import socket
from pathlib import Path

import pytest

from tf2jax_ctrl import tf


@pytest.mark.parametrize("dying", [0, 1])
def test_two_workers_train_on_their_own_files_until_one_dies(start, tmp_path, dying):
    (tmp_path / "0.txt").write_text("1\n2\n3\n4\n5\n")
    (tmp_path / "1.txt").write_text("10\n20\n")
    with socket.socket() as one, socket.socket() as other:
        for each in (one, other):
            each.bind(("127.0.0.1", 0))
        cluster = {"worker": [f"127.0.0.1:{each.getsockname()[1]}" for each in (one, other)]}
    configs = [json.dumps({"cluster": cluster, "task": {"type": "worker", "index": k}}) for k in range(2)]
    workers = [start(Path(__file__).with_name("worker.py"), tmp_path, dying, TF_CONFIG=x) for x in configs]

    dead = workers[dying].communicate(timeout=240)
    survivor = workers[1 - dying].communicate(timeout=60)

    said = [
        [json.loads(x) for x in out.splitlines() if not x.startswith("[Gloo]")] for out, _ in (dead, survivor)
    ]
    steps = [[1, 2, 10, 20], [3, 4], [5]]
    raised = sorted(each[0].pop("raised") for each in said if each)
    assert raised == ["AbortedError", "InvalidArgumentError"] and said[0][:1] == said[1][:1], (
        dead[1] + survivor[1]
    )
    assert said[0] == [{"steps": steps, "in_turn": 2, "total": 45, "rows": 7}], dead[1]
    assert workers[1 - dying].returncode != 0 and "Another worker has stopped" in str(said[1]), survivor[1]
    assert tf.train.load_variable(str(tmp_path / "0"), "total/.ATTRIBUTES/VARIABLE_VALUE") == 45

"""A column that gives the answer away, on a running page."""

import numpy as np


def test_a_leak_stays_out_through_a_merge_and_a_restart(project):
    frame = project.messages()
    noise = np.random.default_rng(0).random(len(frame))
    frame = frame.assign(message=noise, old=frame["id"].map(project.truth))
    frame.to_csv("data.csv", index=False)

    def check(client):
        warnings = client.wait()["warnings"]
        assert sum("--keep old" in text for text in warnings) == 1
        assert project.queue.session.fit.X.shape[1] == 1

    client = project.open()
    assert not client.wait()["warnings"]
    client.save(dict(list(project.truth.items())[:40]))
    check(client)
    assert client.post("rename", old="loan", new="card").ok
    check(client)
    check(project.open())

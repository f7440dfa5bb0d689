"""Only the holder of the printed address gets in, and only to the data's own rows."""

import http.client
import io
from pathlib import Path

from PIL import Image

from skbayes_al.web._server import listen


def test_it_listens_on_loopback():
    with listen(0, Path("labels.csv")) as listener:
        assert listener.getsockname()[0] == "127.0.0.1"


def test_every_route_but_the_scripts_needs_the_token(project):
    from skbayes_al.web._routes import make_app

    project.messages()
    project.open()
    app = make_app(project.queue, "right", lambda: None)
    rules = [rule for rule in app.url_map.iter_rules() if rule.endpoint != "static"]
    assert len(rules) > 10
    for rule in rules:
        path = "/download/model.pkl" if rule.arguments else rule.rule
        method = "POST" if "POST" in rule.methods else "GET"
        for query in ("", "?token=", "?token=righ", "?token=é"):
            assert (
                app.test_client().open(path + query, method=method).status_code == 403
            )


def test_host_and_origin_are_checked(project):
    project.messages()
    client = project.open()

    def status(**headers):
        return client.http.get(client.url("api/project"), headers=headers).status_code

    assert status() == status(Host="localhost:9", Origin="http://localhost:9") == 200
    for host in ("site.test", "localhost.site.test", "127.0.0.1@site.test"):
        assert status(Host=host) == 403
    for origin in ("http://site.test", "null", "http://127.0.0.1:9"):
        assert status(Origin=origin) == 403
    policy = client.get("").headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    assert policy.endswith("frame-ancestors 'none'")


def test_only_the_folders_images_are_served(project):
    project.photos(4)
    Image.new("RGB", (4, 4)).save("private.png")
    Path("photos/notes.txt").write_text("private")
    Path("photos/fake.png").write_text("private")
    client = project.open("photos")
    found = client.get("image", id="a b/0#é.png")
    assert Image.open(io.BytesIO(found.content)).getpixel((0, 0))[0] > 150
    outside = ["../private.png", str(Path("private.png").absolute())]
    for name in [*outside, "notes.txt", "fake.png", ""]:
        assert client.get("image", id=name).status_code == 404
    assert client.get("static/..%2F_routes.py").status_code == 404


def test_large_and_malformed_requests_are_refused(project):
    project.messages()
    client = project.open()
    connection = http.client.HTTPConnection("127.0.0.1", project.port)
    connection.request("POST", "/api/sync", headers={"Content-Length": str(2**21)})
    assert connection.getresponse().status == 413
    connection.close()
    good = {"tab": "a", "changes": [], "held": {}, "want": 1, "need": 1}
    faults = [{"want": "1"}, {"want": 10**6}, {"changes": [1]}, {"held": {"m0": []}}]
    for fault in faults:
        assert client.post("sync", **good | fault).status_code == 400
    assert client.http.post(client.url("api/sync"), data="{}").status_code == 415
    assert client.post("sync", **good).ok

"""Finding models, in folders and on a hub that runs on loopback."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skbayes_al.embedding import ImageEmbedder, TextEmbedder, _source

TEXTS = ["my card", "a fee"]


def files_in(folder):
    return [file for file in folder.rglob("*") if file.is_file()]


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, self.path.partition("?")[0]
        hub.requests.append(path)
        file = hub.folder / path.partition("/resolve/")[2].partition("/")[2]
        status, code, body = 200, None, b""
        if "/owner/model/" not in f"{path}/":
            status, code = 404, "RepoNotFound"
        elif path.startswith("/api/"):
            names = [f.relative_to(hub.folder).as_posix() for f in files_in(hub.folder)]
            tree = [{"type": "file", "path": n, "size": 1, "oid": "0"} for n in names]
            siblings = [{"rfilename": name} for name in names]
            info = {"id": "owner/model", "sha": hub.commit, "siblings": siblings}
            body = json.dumps(tree if "/tree/" in path else info).encode()
        elif file.name in hub.refused:
            status = 403
        elif file.is_file():
            body = file.read_bytes()
        else:
            status, code = 404, "EntryNotFound"
        self.send_response(status)
        if code and not hub.mirror:
            self.send_header("X-Error-Code", code)
        self.send_header("X-Repo-Commit", hub.commit)
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *args):
        pass


def forget_sessions():
    """Older clients decide whether they are offline when they make a session."""
    from huggingface_hub import utils

    getattr(utils, "reset_sessions", lambda: None)()


@pytest.fixture
def hub(text, tmp_path, monkeypatch):
    from huggingface_hub import HfApi, constants, file_download

    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.folder = shutil.copytree(text, tmp_path / "published")
    server.commit = hashlib.sha1(bytes(tmp_path)).hexdigest()
    server.requests, server.refused, server.mirror = [], [], False
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}"
    template = address + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "ENDPOINT", address)
    for module in (constants, file_download):  # older releases keep a copy
        monkeypatch.setattr(module, "HUGGINGFACE_CO_URL_TEMPLATE", template, False)
    assert file_download.hf_hub_url("owner/model", "config.json").startswith(address)
    assert HfApi().endpoint == address
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    forget_sessions()
    yield server
    forget_sessions()
    server.shutdown()
    server.server_close()
    _source._on_hub.cache_clear()


def assert_hub_gives_what_it_holds(hub):
    _source._on_hub.cache_clear()  # as in a new process
    expected = TextEmbedder(hub.folder, cache=False).transform(TEXTS)
    assert_allclose(TextEmbedder("owner/model").transform(TEXTS), expected, atol=1e-5)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("mirror", [False, True])
def test_a_model_is_fetched_once_and_revisions_are_kept_apart(
    hub, save_text, capfd, mirror
):
    from huggingface_hub import hf_hub_download

    hub.mirror = mirror  # which answers a bare 404 for a file that the model lacks
    assert_hub_gives_what_it_holds(hub)
    hub.requests.clear()
    capfd.readouterr()
    assert_hub_gives_what_it_holds(hub)
    assert not [path for path in hub.requests if "/resolve/" in path]
    assert not capfd.readouterr().err
    save_text(hub.folder, seed=1)
    hub.commit = "b" * 40
    hf_hub_download("owner/model", "config.json")  # the user updates the model
    assert_hub_gives_what_it_holds(hub)


def add_pooling(folder):
    (folder / "pool").mkdir()
    (folder / "pool/config.json").write_text('{"pooling_mode": "max"}')
    (folder / "modules.json").write_text('[{"path": "pool", "type": "x.Pooling"}]')


def go_offline(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    forget_sessions()


def fetch_as_transformers_does(hub):
    from huggingface_hub import hf_hub_download

    for file in hub.folder.iterdir():
        if file.is_file() and file.name != "modules.json":
            hf_hub_download("owner/model", file.name)


@pytest.mark.filterwarnings("error::UserWarning")
def test_offline_a_cached_model_needs_no_optional_file(hub, monkeypatch):
    assert_hub_gives_what_it_holds(hub)
    go_offline(monkeypatch)
    hub.requests.clear()
    assert_hub_gives_what_it_holds(hub)
    assert not hub.requests


def test_offline_a_model_that_may_lack_its_pooling_warns(hub, monkeypatch):
    fetch_as_transformers_does(hub)
    go_offline(monkeypatch)
    hub.requests.clear()
    with pytest.warns(UserWarning, match="embed one text while online"):
        assert_hub_gives_what_it_holds(hub)
    assert not hub.requests


def test_a_model_that_another_program_fetched_is_completed(hub):
    add_pooling(hub.folder)
    fetch_as_transformers_does(hub)
    assert_hub_gives_what_it_holds(hub)


# Each repository's files, then those of them that are needless.
REPOSITORIES = {
    "plain": ("model.safetensors tokenizer.json", "pytorch_model.bin vocab.txt own.py"),
    "old": ("pytorch_model.bin vocab.json merges.txt tokenizer_config.json", "tf.h5"),
    "shards": ("model.safetensors.index.json a b spiece.model", "pytorch_model.bin"),
    "old shards": ("pytorch_model.bin.index.json a b tokenizer.json", ""),
    "pooled": ("model.safetensors modules.json pool/config.json tokenizer.json", ""),
    "image": ("model.safetensors preprocessor_config.json", "processor_config.json"),
    "image and text": ("pytorch_model.bin processor_config.json", "tokenizer.json"),
}


def embed_from(hub, name, cache):
    """Publish a model that cannot run, so that its features must come from a cache."""
    hub.commit = hashlib.sha1(name.encode()).hexdigest()
    shutil.rmtree(hub.folder)
    (hub.folder / "pool").mkdir(parents=True)
    for file in ["config.json", *" ".join(REPOSITORIES[name]).split()]:
        content = {"weight_map": {"w": "a", "v": "b"}}
        if file == "modules.json":
            content = [{"path": "pool", "type": "x.Pooling"}]
        (hub.folder / file).write_text(json.dumps(content))
    if name.startswith("image"):
        return ImageEmbedder("owner/model", cache=cache).transform(np.eye(4)[None])
    return TextEmbedder("owner/model", cache=cache).transform(["café"])


@pytest.mark.parametrize("name", REPOSITORIES)
def test_only_texts_old_features_are_served_and_nothing_needless_is_fetched(
    hub, tmp_path, name, monkeypatch
):
    # Release 0.1.0 wrote this cache, with [1, -1] for every row. Never regenerate it.
    cache = shutil.copytree(Path(__file__).with_name("stored"), tmp_path / "features")
    fresh = [np.array([[-1.0, 1.0]])]  # only once: the second call must use the cache
    monkeypatch.setattr(
        "skbayes_al.embedding._networks.encode_images", lambda *args: fresh.pop()
    )
    expected = [[-1, 1]] if name.startswith("image") else [[1, -1]]
    assert embed_from(hub, name, cache).tolist() == expected
    assert embed_from(hub, name, cache).tolist() == expected
    folder = tmp_path / "hub/models--owner--model/snapshots" / hub.commit
    fetched = {file.relative_to(folder).as_posix() for file in files_in(folder)}
    assert fetched == {"config.json", *REPOSITORIES[name][0].split()}


def test_a_new_process_finds_cached_features_offline(hub, tmp_path):
    cache = shutil.copytree(Path(__file__).with_name("stored"), tmp_path / "features")
    embed_from(hub, "plain", cache)
    code = f"""
from skbayes_al.embedding import TextEmbedder
print(TextEmbedder("owner/model", cache={str(cache)!r}).transform(["caf\\xe9"]))
"""
    env = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}
    env["HF_ENDPOINT"] = f"http://127.0.0.1:{hub.server_port}"
    output = subprocess.check_output([sys.executable, "-c", code], env=env, text=True)
    assert output.strip() == "[[ 1. -1.]]"


def test_a_model_without_weights(hub):
    (hub.folder / "model.safetensors").unlink()
    with pytest.raises(OSError, match="has no weights"):
        TextEmbedder("owner/model").transform(TEXTS)


@pytest.mark.parametrize("file", ["modules.json", "model.safetensors"])
def test_a_broken_download_is_never_taken_for_a_whole_one(hub, file):
    add_pooling(hub.folder)
    hub.refused.append(file)
    with pytest.raises(OSError, match=r"Could not download .* pass that folder"):
        TextEmbedder("owner/model").transform(TEXTS)
    hub.refused.clear()
    assert_hub_gives_what_it_holds(hub)


def test_weights_in_shards(hub, hf):
    network = hf.AutoModel.from_pretrained(hub.folder)
    (hub.folder / "model.safetensors").unlink()
    network.save_pretrained(hub.folder, max_shard_size="6KB")
    assert len(list(hub.folder.glob("*.safetensors"))) > 1
    assert_hub_gives_what_it_holds(hub)


def test_a_wrong_name_or_no_connection(hub, monkeypatch):
    with pytest.raises(OSError, match=r"'owner/modle' .* Check the spelling"):
        TextEmbedder("owner/modle").transform(TEXTS)
    go_offline(monkeypatch)
    with pytest.raises(OSError, match="the connection"):
        TextEmbedder("owner/model").transform(TEXTS)


def test_a_wrong_folder(tmp_path):
    with pytest.raises(FileNotFoundError, match="There is no folder"):
        TextEmbedder(str(tmp_path / "absent")).transform(TEXTS)
    with pytest.raises(FileNotFoundError, match=r"holds no config\.json"):
        TextEmbedder(tmp_path).transform(TEXTS)


@pytest.mark.parametrize("package", ["huggingface_hub", "transformers"])
def test_a_missing_extra(package, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    (tmp_path / "config.json").write_text("{}")
    model = tmp_path if package == "transformers" else "owner/model"
    with pytest.raises(ImportError, match=r'pip install "skbayes-al\[embedding\]"'):
        TextEmbedder(model).transform(TEXTS)


def edit_config(folder, **changes):
    file = folder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda f: (f / "model.safetensors").write_text("cut"), "download them again"),
        (lambda f: (f / "model.safetensors").unlink(), "Cannot load"),
        (lambda f: (f / "modules.json").write_text("[{"), "modules.json is damaged"),
        (lambda f: edit_config(f, num_hidden_layers=2), r"lacks \d+ weights"),
        (lambda f: [file.unlink() for file in f.glob("*token*")], "Cannot load"),
    ],
)
def test_a_damaged_model_is_refused(text, tmp_path, spoil, message):
    spoil(folder := shutil.copytree(text, tmp_path / "model"))
    with pytest.raises((OSError, ValueError), match=message):
        TextEmbedder(folder).transform(TEXTS)


def test_a_models_own_code_is_not_run(text, tmp_path):
    folder = shutil.copytree(text, tmp_path / "model")
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    classes = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    edit_config(folder, model_type="own", auto_map=classes)
    with pytest.raises(OSError, match="needs trust_remote_code"):
        TextEmbedder(folder).transform(TEXTS)
    assert not (tmp_path / "ran").exists()


def test_a_model_of_the_other_kind_or_without_its_preprocessor(text, vision, tmp_path):
    images = np.zeros((1, 8, 8))
    with pytest.raises(ValueError, match="does not take images"):
        ImageEmbedder(text).transform(images)
    with pytest.raises(ValueError, match="does not take text"):
        TextEmbedder(vision).transform(TEXTS)
    folder = shutil.copytree(vision, tmp_path / "model")
    (folder / "preprocessor_config.json").unlink()
    with pytest.raises(ValueError, match="Save its image processor"):
        ImageEmbedder(folder).transform(images)

import os
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from fixtures.zoo import Hub, build
from fixtures.zoo.hub import COMMIT
from gpudoctor.model import hub as client
from gpudoctor.model import load_model

LARGE = "huihui-ai/Huihui-gpt-oss-20b-BF16-abliterated"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return build({"zoo": LARGE}, tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def hub(folder):
    with Hub({"acme/large": folder, "acme/gated": folder}, gated=["acme/gated"]) as hub:
        yield hub


@pytest.fixture
def load(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(client, "RETRY_SECONDS", 0)
    hub.sent.clear()

    def load(name="acme/large", revision=None, cache=True, **env):
        env = {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path), **env}
        return load_model(name, path=None, revision=revision, env=env, cache=cache)

    return load


@contextmanager
def serving(answer):
    """A server that gives each request to `answer`, which returns a status and headers."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if reply := answer(self):
                self.send_response(reply[0])
                for name, value in {"Content-Length": "0", **reply[1]}.items():
                    self.send_header(name, value)
                self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def cache_copy(home, folder, without=()):
    repository = home / "hub" / "models--acme--large"
    snapshot = repository / "snapshots" / COMMIT
    snapshot.mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(COMMIT)
    for file in folder.iterdir():
        if file.name not in without:
            (snapshot / file.name).symlink_to(file)
    return snapshot


def test_42_gb_are_known_after_under_2_mb(load, hub, folder):
    model = load()
    assert model.tensors == load_model("m", path=str(folder), env={}).tensors
    assert model.download_bytes > 41e9
    assert sum(hub.sent) < 2e6


@pytest.mark.parametrize(
    ("name", "revision", "status", "reason"),
    [
        ("acme/large", COMMIT, "found", ""),
        ("acme/large", "v2", "missing", "revision"),
        ("acme/lrage", None, "missing", "repository"),
        ("acme/gated", None, "gated", "repository"),
        ("s3://bucket/model", None, "unreachable", "elsewhere"),
    ],
)
def test_what_is_wrong_with_a_name_is_told_apart(load, name, revision, status, reason):
    model = load(name, revision)
    assert (model.status, model.reason) == (status, reason)


@pytest.mark.parametrize(
    ("status", "words"), [(429, "throttling"), (503, "HTTP 503"), (403, "mirror"), (200, "as a")]
)
def test_a_troubled_hub_is_never_a_missing_model(load, status, words):
    with serving(lambda _: (status, {})) as url:
        model = load(HF_ENDPOINT=url)
    assert model.status == "unreachable"
    assert words in model.detail


def test_an_absent_hub_is_unreachable(load):
    with serving(lambda _: None) as url:
        pass
    assert "cannot be reached" in load(HF_ENDPOINT=url).detail


def test_the_wait_is_ours_whatever_the_hub_clients_timeouts_say(load, monkeypatch):
    monkeypatch.setattr(client, "TOTAL_SECONDS", 0.05)
    done = threading.Event()
    with serving(lambda _: done.wait(30) and None) as url:
        model = load(HF_ENDPOINT=url, HF_HUB_ETAG_TIMEOUT="1500000000")
        done.set()
    assert (model.status, "too slow" in model.detail) == ("unreachable", True)


def test_throttled_shards_leave_the_config_usable(load, hub):
    def answer(request):
        if request.path.endswith(".safetensors"):
            return 429, {}
        return 302, {"Location": hub.url + request.path}

    with serving(answer) as url:
        model = load(HF_ENDPOINT=url)
    assert (model.status, model.tensors, model.damage) == ("found", None, ())
    assert model.spec.hidden == 2880
    assert "throttling" in model.detail


@pytest.mark.parametrize("stored", [False, True])
def test_the_token_goes_to_the_hub_and_to_no_other_host(load, hub, tmp_path, stored):
    tokens = {"hub": set(), "storage": set()}

    def redirect(role, to):
        def answer(request):
            tokens[role].add(request.headers["Authorization"])
            return 302, {"Location": to + request.path}

        return answer

    (tmp_path / "token").write_text("secret\n" if stored else "other")
    with serving(redirect("storage", hub.url)) as storage, serving(redirect("hub", storage)) as url:
        assert load(HF_ENDPOINT=url, **({} if stored else {"HF_TOKEN": "secret"})).tensors
    assert tokens == {"hub": {"Bearer secret"}, "storage": {None}}


def test_a_rejected_token_does_not_hide_a_public_model(load, hub):
    def answer(request):
        if request.headers["Authorization"]:
            return 401, {"X-Error-Message": "Invalid credentials in Authorization header"}
        return 302, {"Location": hub.url + request.path}

    with serving(answer) as url:
        model = load(HF_ENDPOINT=url, HF_TOKEN="stale")
    assert (model.status, model.reason, bool(model.tensors)) == ("found", "token", True)


def test_a_malformed_token_is_not_quoted(load):
    model = load(HF_TOKEN="sec\nret")
    assert (model.status, "sec" in model.detail) == ("unreachable", False)


def test_a_whole_cached_copy_needs_no_request(load, hub, folder, tmp_path):
    snapshot = cache_copy(tmp_path, folder)
    model = load()
    assert (model.folder, model.download_bytes, hub.sent) == (str(snapshot), 0, [])
    assert load(cache=False).download_bytes > 41e9
    assert load("acme/lrage").nearby == ("acme/large",)


def test_a_partial_copy_is_completed_online_and_damaged_offline(load, folder, tmp_path):
    shard = "model-00003-of-00009.safetensors"
    cache_copy(tmp_path, folder, without=[shard])
    assert (load().damage, load().download_bytes) == ((), (folder / shard).stat().st_size)
    assert [damage.file for damage in load(HF_HUB_OFFLINE="1").damage] == [shard]


def test_a_cached_adapter_or_tokenizer_is_found_offline(load, folder, tmp_path):
    cache_copy(tmp_path, folder, without=["config.json"])
    model = load(HF_HUB_OFFLINE="1")
    assert (model.status, "tokenizer.json" in model.files) == ("found", True)


def test_offline_mode_sends_nothing(load, hub):
    assert (load(HF_HUB_OFFLINE="1").reason, hub.sent) == ("offline", [])


@pytest.mark.hub
def test_a_real_repository(tmp_path):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model = load_model(name, path=None, env={**os.environ, "HF_HOME": str(tmp_path)})
    if model.status == "unreachable":
        pytest.skip(model.detail)
    assert (len(model.tensors), model.download_bytes) == (272, 269_060_552)

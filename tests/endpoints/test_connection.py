"""Queries, proxies and certificates. Each proxy here is a stand-in that answers by itself."""

import logging
import os
import ssl
import subprocess
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from support.endpoints import completed
from support.servers import completion, serving
from tiltyard.api.clients.remote import RemoteClient, call_service
from tiltyard.chat.conversation import GREETING
from tiltyard.endpoints.connection import proxy_for
from tiltyard.errors import Fault, InputError
from tiltyard.load.probe import probe_server, send_one
from tiltyard.load.prompts import Traffic
from tiltyard.load.targets import OpenAiModel, Target
from tiltyard.schema.models import parse
from tiltyard.service.webhook import Webhook
from tiltyard.settings.operator import Settings
from tiltyard.store.lineup import Lineup
from tiltyard.store.statuses import Status
from tiltyard.submissions.endpoint import Endpoint
from tiltyard.submissions.generation import GenerationParams
from tiltyard.submissions.served_model import ServedModel

MODEL = OpenAiModel(name="m", params=GenerationParams())


@pytest.fixture(autouse=True)
def no_proxy_variables(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


def answering(text, seen):
    return serving(lambda request: seen.append(request) or completion(text))


@pytest.mark.parametrize(("key", "header"), [("abc", "abc"), ("eyJ.entra.token", None)])
def test_azure_gets_its_version_and_its_key_in_its_own_header(key, header):
    route = "/openai/deployments/m/chat/completions?api-version=2024-12-01-preview"
    with answering("Hi", seen := []) as url:
        completed(Endpoint(url=url + route, model="m").url, key=key)
    assert [
        (request.path, request.headers["api-key"], request.headers["Authorization"]) for request in seen
    ] == [(route, header, f"Bearer {key}")]


@pytest.mark.parametrize(
    "query",
    ["key=SECRET", "api-version=1&code=SECRET", "api-version=1;SECRET", f"api-version={'SECRET' * 6}"],
)
def test_a_query_that_could_hold_a_key_is_refused_without_being_shown(query):
    with pytest.raises(InputError, match="no query but api-version") as error:
        parse(Endpoint, {"url": f"http://127.0.0.1:1/v1?{query}", "model": "m"}, "Here")
    assert "SECRET" not in str(error.value)


@pytest.mark.parametrize(
    ("variables", "reply"),
    [
        ({"HTTP_PROXY": "http://{}"}, "By proxy"),
        ({"all_proxy": "{}"}, "By proxy"),
        ({"HTTPS_PROXY": "http://{}"}, "Direct"),
        ({"http_proxy": "http://{}", "NO_PROXY": "example.com,127.0.0.1"}, "Direct"),
        ({"HTTP_PROXY": "http://{}", "no_proxy": "127.0.0.0/8"}, "Direct"),
    ],
)
def test_the_client_and_the_sweep_follow_the_proxy_variables_and_not_netrc(
    variables, reply, monkeypatch, tmp_path
):
    (tmp_path / "netrc").write_text("default login ann password other")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    with answering("Direct", seen := []) as url, answering("By proxy", seen) as proxy:
        for name, value in variables.items():
            monkeypatch.setenv(name, value.format(proxy.removeprefix("http://")))
        target = Target(url=url, timeout=60, key="SECRET", proxy=proxy_for(url), openai=MODEL)
        assert [*completed(url), send_one(target, target.request(GREETING)).reply] == [reply] * 2
    assert [
        (request.headers["Authorization"], request.headers["Proxy-Authorization"]) for request in seen
    ] == [("Bearer SECRET", None)] * 2


def test_our_own_gateway_is_never_reached_by_proxy(monkeypatch):
    with answering("Hi", direct := []) as url, answering("Hi", proxied := []) as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy)
        target = Target(url=url, timeout=60)
        send_one(target, target.request(GREETING))
        call_service(url, "/chat", "SECRET", GREETING.model_dump(), 60)
    assert (len(direct), proxied) == (2, [])


@pytest.mark.parametrize(
    ("url", "no_proxy", "is_direct"),
    [
        ("http://llm.example.com", "other.example, .example.com", True),
        ("http://llm.example.com:8000", "example.com", True),
        ("http://llm.example.com:8000", "llm.example.com:8000", True),
        ("http://llm.example.com:8000", "llm.example.com:9000", False),
        ("http://notexample.com", "example.com", False),
        ("http://llm.example.com", "*", True),
        ("http://10.1.2.3", "example.com, 10.0.0.0/8", True),
        ("http://11.1.2.3", "10.0.0.0/8", False),
        ("http://[::1]:8000", "::1", True),
    ],
)
def test_no_proxy_matches_domains_ports_and_address_ranges(url, no_proxy, is_direct, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "http://127.0.0.1:1")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert (proxy_for(url) is None) == is_direct


@pytest.mark.parametrize(("variable", "is_proxied"), [("HTTP_PROXY", True), ("ALL_PROXY", False)])
def test_the_services_client_follows_http_proxy_but_not_all_proxy(variable, is_proxied, monkeypatch):
    with answering("", direct := []) as url, answering("", proxied := []) as proxy:
        monkeypatch.setenv(variable, proxy)
        RemoteClient(url, "SECRET").caller()
    assert (len(direct), len(proxied)) == ((0, 1) if is_proxied else (1, 0))


def test_the_services_client_follows_no_redirect():
    with (
        answering("", redirected := []) as other,
        serving(lambda _: (302, b"", {"Location": other})) as url,
        pytest.raises(Fault, match="HTTP 302"),
    ):
        RemoteClient(url, "SECRET").caller()
    assert redirected == []


def test_a_response_that_trickles_in_is_cut_off_at_the_deadline():
    def trickle(request):
        with suppress(ConnectionError):
            request.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
            for _ in range(500):
                request.wfile.write(b" ")
                time.sleep(0.01)

    with serving(trickle) as url, pytest.raises(Fault, match=r"gave no answer: .*Timeout"):
        call_service(url, "/", "SECRET", None, 0.1)


@pytest.fixture
def failed_submission(store):
    (submission_id,) = store.add(
        Lineup.of([ServedModel(model_repo="a/b")]),
        Settings(),
        store.add_conversations("c", [GREETING]),
        "ann",
    )
    store.set_status(store.get(submission_id), Status.FAILED, "Oh.")
    return submission_id


@pytest.mark.parametrize("response", [(200, {}, {}), (500, {}, {}), None], ids=["200", "500", "hangs up"])
def test_the_webhooks_url_is_in_no_log(response, store, failed_submission, caplog):
    paths = []
    with (
        caplog.at_level(logging.DEBUG),
        serving(lambda request: paths.append(request.path) or response) as url,
    ):
        Webhook(store, f"{url}/SECRET").flush()
    assert set(paths) == {"/SECRET"}
    assert "SECRET" not in caplog.text + str(store.log_lines([failed_submission]))


def test_an_event_is_delivered_once_the_webhook_says_200_whatever_its_body(store, failed_submission):
    with serving(lambda _: (200, b"cut short", {"Content-Length": 100})) as url:
        Webhook(store, url).flush()
    assert store.events.open_since(0) == []


def test_the_webhook_follows_the_proxy_variables(store, failed_submission, monkeypatch):
    with answering("", direct := []) as url, answering("", proxied := []) as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy)
        Webhook(store, f"{url}/hook").flush()
    assert (direct, {request.path for request in proxied}) == ([], {f"{url}/hook"})


def test_a_proxy_that_cannot_be_used_is_named_without_its_password(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks5://ann:PASSWORD@127.0.0.1:1")
    with pytest.raises(Fault, match=r"proxy for 127\.0\.0\.1 is not usable") as error:
        proxy_for("http://127.0.0.1:1/v1")
    assert "PASSWORD" not in str(error.value)


@pytest.fixture
def private_server(tmp_path):
    """The URL of an HTTPS server with a self-signed certificate."""
    pem = tmp_path / "server.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=private"
    subprocess.run([*make.split(), "-keyout", pem, "-out", pem], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"https://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_private_certificate_fails_at_once_and_names_the_variable(private_server):
    with pytest.raises(Fault, match=r"cannot be reached.*SSL_CERT_FILE"):
        completed(private_server)
    with pytest.raises(Fault, match="SSL_CERT_FILE") as error:
        probe_server(
            Target(url=private_server, timeout=60, openai=MODEL), Traffic.of("replay", [GREETING], 64)
        )
    assert not error.value.transient


def test_a_tunnel_is_requested_with_the_proxys_password_and_without_the_key(private_server, monkeypatch):
    seen = []

    def refuse(request):
        seen.append(request.headers)
        request.send_error(407)

    monkeypatch.setattr(BaseHTTPRequestHandler, "do_CONNECT", refuse, raising=False)
    with serving(refuse) as proxy, pytest.raises(Fault, match=r"cannot be reached.*407") as error:
        monkeypatch.setenv("HTTPS_PROXY", proxy.replace("://", "://ann:PASSWORD@"))
        completed(private_server)
    assert [headers["Proxy-Authorization"] for headers in seen] == ["Basic YW5uOlBBU1NXT1JE"]
    assert ("SECRET" in str(seen[0]), "PASSWORD" in str(error.value)) == (False, False)

import stat
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from strop.errors import InputError
from strop.release import ledger
from strop.release.assets import Asset
from strop.web.endpoint import proxy
from strop.web.endpoint import routes as api
from strop.web.pages import routes as pages
from tests.release.versions import propose
from tests.web.conftest import eventually

PAGES = [route for router in pages.ROUTERS for route in router.routes if route.path != "/sign-in"]
CHAT = {"messages": [{"role": "user", "content": "Hello"}]}


def test_every_route_but_the_two_that_say_it_is_up_needs_the_token(server, llm):
    routes = [
        (method, route.path)
        for route in [*api.router.routes, *proxy.router.routes, *PAGES]
        for method in route.methods
    ]
    with httpx.Client(base_url=server.url) as stranger:
        for headers in [{}, {"authorization": "Bearer wrong"}, {"authorization": "Basic !"}]:
            let_in = [
                path
                for method, path in routes
                if stranger.request(method, path, headers=headers, json=CHAT).status_code != 401
            ]
            assert let_in == ["/health", "/"]
        assert stranger.get("/", auth=("anyone", server.password)).status_code == 200
    assert not llm.calls


@pytest.mark.parametrize("require_token", [True, False])
def test_an_application_can_neither_read_the_pages_nor_approve(serve, require_token):
    server = serve(serve={"require_token": require_token})

    with httpx.Client(
        base_url=server.url, headers={"authorization": f"Bearer {server.token}"}
    ) as application:
        statuses = {
            application.request(method, route.path).status_code for route in PAGES for method in route.methods
        }
        assert statuses == {401}
        for route in [*api.router.routes, *proxy.router.routes]:
            assert application.request(*route.methods, route.path, json={}).status_code not in (401, 403)
        assert application.get("/metrics").is_success
        assert application.post("/v1/chat/completions", json=CHAT).is_success


def test_the_secrets_are_kept_private_and_the_command_prints_them(server, store, strop):
    assert strop("serve", "--token").out == f"{server.token}\n"
    assert strop("serve", "--password").out == f"{server.password}\n"
    for path in ("serve/token", "stack/password"):
        assert stat.S_IMODE((store.settings.home / path).stat().st_mode) == 0o600


def test_a_post_from_another_site_is_refused_even_with_the_token(server, store):
    proposal = propose(store, Asset("greeting", "text"), {"text": b"Be brief."}).proposal

    for headers in [
        {"origin": "http://elsewhere.example"},
        {"origin": "null"},
        {"origin": "http://127.0.0.1:1"},
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
    ]:
        assert (
            server.http.post(
                f"/proposals/{proposal}", data={"decision": "approve"}, headers=headers
            ).status_code
            == 403
        )
        assert server.http.post("/v1/chat/completions", json=CHAT, headers=headers).status_code == 403

    assert ledger.proposal(store, proposal).status == "pending"


def test_without_a_token_it_answers_only_to_localhost(serve, store):
    url = serve(serve={"require_token": False}).url

    assert httpx.get(f"{url}/v1/models").status_code == 200
    assert httpx.get(f"{url}/v1/models", headers={"host": "elsewhere.example"}).status_code == 403
    assert httpx.get(f"{url}/health", headers={"host": "elsewhere.example"}).status_code == 403
    with pytest.raises(InputError, match="only on loopback"):
        store.changed(serve={"require_token": False, "host": "0.0.0.0"})


def test_a_large_body_gets_413_whether_or_not_it_states_its_length(serve, llm):
    server = serve(serve={"max_body_bytes": 1000})

    for content in [b"x" * 1001, iter([b"x" * 600] * 2)]:
        response = server.http.post("/v1/chat/completions", content=content)
        assert response.status_code == 413
        assert "serve.max_body_bytes" in response.json()["error"]["message"]


def test_a_full_queue_gets_429_and_the_pages_still_open(serve, llm):
    server, released = serve(serve={"max_requests": 2}), threading.Event()
    llm.script = lambda call: released.wait(30) and "ok"

    with ThreadPoolExecutor() as threads:
        waiting = [threads.submit(server.ask, "Hello") for _ in range(2)]
        eventually(lambda: len(llm.calls) == 2)
        refused, page = server.http.post("/v1/chat/completions", json=CHAT), server.http.get("/releases")
        released.set()

    assert (refused.status_code, refused.headers["retry-after"], page.status_code) == (429, "1", 200)
    assert all(request.result()["id"] for request in waiting)
    assert server.ask("Hello")["id"]
    counted = server.http.get("/metrics").text
    assert 'strop_requests_total{route="/v1/chat/completions",status="200"} 3.0' in counted
    assert 'status="429"} 1.0' in counted


def test_a_port_in_use_is_named(server, strop):
    result = strop("serve", "--port", server.http.base_url.port)

    assert result.code == 2
    assert f"port {server.http.base_url.port}: Address already in use" in result.err

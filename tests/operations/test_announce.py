import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from strop.release import assets, decisions
from tests.release.versions import propose


@pytest.fixture
def hook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(server.status)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.status = [], 200
        server.url = f"http://127.0.0.1:{server.server_port}/secret-path"
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()


def test_a_proposal_and_a_rollback_are_each_announced_once(store, hook):
    store = store.changed(monitor={"webhook": hook.url})
    decisions.approve(store, propose(store, assets.REWARD, {"weights": b"1"}).proposal)
    decisions.rollback(store, "reward", "ada", "<!channel> slow")
    decisions.reconcile(store)

    assert [(body["event"], body["version"]) for body in hook.received] == [("proposal", 1), ("rollback", 1)]
    assert hook.received[0]["text"] == (
        "strop proposal 1 (goal default). Use version 1 of the reward model: it scored 100.0 out of 100 on 60 "
        "test examples, against 50.0 for the champion, and we are 97.5% sure that it gains at least 36.1 points. "
        "http://127.0.0.1:7876/proposals/1"
    )
    assert (
        hook.received[1]["text"]
        == "strop: ada rolled back reward version 1 (goal default): &lt;!channel&gt; slow."
    )


def test_a_broken_webhook_blocks_no_decision_and_is_tried_again_later(store, hook, caplog):
    store, hook.status = store.changed(monitor={"webhook": hook.url}), 500
    decisions.approve(store, propose(store, assets.REWARD, {"weights": b"1"}).proposal)
    decisions.reconcile(store)

    assert assets.champions(store) == {"reward": 1}
    assert len(hook.received) == 1
    assert "HTTP 500" in caplog.text
    assert "secret-path" not in caplog.text

    hook.status = 200
    store.query("update announcements set tried_at = now() - interval '6 minutes'")
    decisions.reconcile(store)
    assert [body["event"] for body in hook.received] == ["proposal", "proposal"]

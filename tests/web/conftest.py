"""The real server on a loopback port, and the clients that people use with it."""

import os
import shutil
import socket
import threading
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property

import httpx
import pytest

from strop.web.app import create_server
from strop.web.credentials import access_token, password


def eventually(condition, seconds=30):
    """What `condition` gives, once that is true."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.02)
    return found


@dataclass
class Server:
    url: str
    token: str
    password: str
    http: httpx.Client
    """Signed in as a person, which opens the API too."""

    @cached_property
    def openai(self):
        import openai

        return openai.OpenAI(base_url=f"{self.url}/v1", api_key=self.token, max_retries=0)

    @cached_property
    def ollama(self):
        import ollama

        return ollama.Client(self.url, headers={"authorization": f"Bearer {self.token}"})

    def ask(self, *said, conversation=None, **options):
        """One completion as JSON. What is said alternates between the user and the assistant."""
        messages = [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(said)]
        headers = {"x-strop-conversation": conversation} if conversation else {}
        body = {"model": "scripted", "messages": messages} | options
        return self.http.post("/v1/chat/completions", json=body, headers=headers).raise_for_status().json()

    def feedback(self, response, **given):
        return self.http.post("/v1/feedback", json={"response_id": response["id"]} | given)

    def wait_for(self, asset, version):
        """Until this version, or with None no version, of the asset is the one served."""
        line = f'strop_champion{{asset="{asset}"}}' + ("" if version is None else f" {version}.0")
        eventually(lambda: (line in self.http.get("/metrics").text) == (version is not None))


@contextmanager
def running(store):
    server, token, secret = create_server(store), access_token(store.settings), password(store.settings)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            eventually(lambda: server.started)
            headers = {"authorization": f"Bearer {secret}"}
            with httpx.Client(base_url=url, headers=headers, timeout=60) as http:
                yield Server(url, token, secret, http)
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture
def serve(llm, store):
    """Starts a server in front of the scripted LLM, under changed settings: `serve(serve={"trial_share": 0})`."""
    with ExitStack() as servers:
        yield lambda **changes: servers.enter_context(running(store.changed(**changes)))


@pytest.fixture
def server(serve):
    return serve()


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")) and not os.environ.get("CI"):
        pytest.skip("Chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visitor(browser, server):
    """Opens a new browser, signed in if a name is given. Its test fails if a page breaks its policy or throws."""
    from playwright.sync_api import expect

    expect.set_options(timeout=60_000)
    errors = []

    def visit(name=None, **options):
        page = contexts.enter_context(browser.new_context(base_url=server.url, **options)).new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", errors.append)
        page.on("console", lambda message: "Security Policy" in message.text and errors.append(message.text))
        if name:
            page.goto("/releases")
            sign_in(page, name, server.password)
        return page

    with ExitStack() as contexts:
        yield visit
    assert not errors


@pytest.fixture
def page(visitor):
    return visitor("reviewer")


def sign_in(page, name, password):
    page.get_by_label("Your name").fill(name)
    page.get_by_label("Password").fill(password)
    click(page, "Sign in")


def click(page, name, role="button"):
    """And wait for the next page."""
    with page.expect_navigation():
        page.get_by_role(role, name=name).first.click()


def press(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)

"""`strop serve` in a process of its own, in front of a stand-in LLM that answers at once."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

import aiohttp
import psutil
from aiohttp import web
from aiohttp.typedefs import Handler

from strop.llm.wire.completion import Json
from strop.llm.wire.dialect import piece_in
from strop.llm.wire.openai import OPENAI
from strop.store import Store
from strop.web.credentials import access_token
from tests.ports import spare_port

CLIENTS = 32
FILLER = " The rest of this answer only brings it to a usual length." * 8


@dataclass(frozen=True)
class Rig:
    store: Store
    session: aiohttp.ClientSession
    url: str
    llm_url: str
    server: psutil.Process

    async def post(self, path: str, body: Json) -> Any:
        async with self.session.post(self.url + path, json=body) as response:
            return await response.json()

    async def chat(self, text: str, stream: bool, url: str | None = None) -> list[Json]:
        body = {"model": "stand-in", "messages": [{"role": "user", "content": text}], "stream": stream}
        async with self.session.post((url or self.url) + OPENAI.path, json=body) as response:
            content = await response.read()
        return list(filter(None, map(piece_in, content.splitlines())))


def answer_to(text: str) -> str:
    return f"You asked: {text}{FILLER}"


@asynccontextmanager
async def rigged(store: Store, llm: Handler | None = None) -> AsyncIterator[Rig]:
    app = web.Application()
    app.router.add_post(OPENAI.path, llm or _stand_in)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    llm_url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    port = spare_port()
    environment = {name: value for name, value in os.environ.items() if not name.startswith("STROP_")}
    environment |= {"STROP_HOME": str(store.settings.home), "STROP_CHAT__URL": f"{llm_url}/v1"}
    command = [sys.executable, "-m", "strop_flows.cli", "serve", "--port", str(port)]
    server = await asyncio.create_subprocess_exec(*command, env=environment)
    headers = {"authorization": f"Bearer {access_token(store.settings)}"}
    try:
        async with aiohttp.ClientSession(headers=headers, raise_for_status=True) as session:
            rig = Rig(store, session, f"http://127.0.0.1:{port}", llm_url, psutil.Process(server.pid))
            await _ready(rig, server)
            yield rig
    finally:
        with suppress(ProcessLookupError):
            server.terminate()
        await server.wait()
        await runner.cleanup()


async def _ready(rig: Rig, server: asyncio.subprocess.Process) -> None:
    while server.returncode is None:
        with suppress(aiohttp.ClientConnectionError):
            async with rig.session.get(f"{rig.url}/health"):
                return
        await asyncio.sleep(0.1)
    raise SystemExit("The server did not start.")


async def _stand_in(request: web.Request) -> web.StreamResponse:
    body = await request.json()
    text = answer_to(body["messages"][-1]["content"])
    if not body["stream"]:
        return web.json_response(
            {"choices": [{"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}]}
        )
    response = web.StreamResponse(headers={"content-type": OPENAI.media_type})
    await response.prepare(request)
    for start in range(0, len(text), 25):
        finish = "stop" if start + 25 >= len(text) else None
        choice = {"index": 0, "delta": {"content": text[start : start + 25]}, "finish_reason": finish}
        await response.write(OPENAI.frame({"model": body["model"], "choices": [choice]}))
    await response.write(OPENAI.stream_end)
    return response

"""Callers who talk to the real endpoint, and a search of all that strop has written."""

import json

from strop.conversations import logged
from strop.conversations.log import Journal


class Talk:
    """One conversation. It sends its whole history with each turn, as an application does."""

    def __init__(self, server, user=None, name=None, system=None):
        self.server, self.user, self.name = server, user, name
        self.messages = [{"role": "system", "content": system}] if system else []
        self.ids = []

    def say(self, *contents):
        for content in contents:
            self.messages.append({"role": "user", "content": content})
            self.send()
        return self

    def send(self, **options):
        body = {"model": "scripted", "messages": self.messages} | options
        body |= {"user": self.user} if self.user else {}
        headers = {"x-strop-conversation": self.name.encode()} if self.name else {}
        reply = self.server.http.post("/v1/chat/completions", content=json.dumps(body), headers=headers)
        self.messages.append(reply.raise_for_status().json()["choices"][0]["message"])
        self.ids.append(reply.json()["id"])

    def vote(self, turn=-1, **given):
        self.server.feedback({"id": self.ids[turn]}, **given).raise_for_status()
        return self

    def delete(self, turn=0):
        return self.server.http.delete(f"/v1/responses/{self.ids[turn]}")


def stored(store):
    """The logged responses by id, with any that were still in the journal."""
    Journal(store).flush()
    return {response.id: response for response in logged(store)}


def holding(store, text):
    """The tables, strop's and MLflow's, and the home's files that have this text. Packed contexts are opened."""
    tables = store.query(
        "select schemaname || '.' || tablename as name from pg_tables where schemaname ^@ 'strop'"
    )
    sql = " union all ".join(
        f"""(select '{t["name"]}' as name from {t["name"]} t
             where strpos(t::text, %(text)s) > 0 or strpos(t::text, %(hex)s) > 0 limit 1)"""
        for t in tables
    )
    found = {row["name"] for row in store.query(sql, {"text": text, "hex": text.encode().hex()})}
    files = (path for path in store.settings.home.rglob("*") if path.is_file())
    found |= {path.name for path in files if text.encode() in path.read_bytes()}
    return found | {"a logged response" for response in logged(store) if text in repr(response)}

from strop.conversations import logged
from strop.conversations.records import Output, Prompt, Record
from strop.conversations.saving import save
from strop.llm import traces
from strop.llm.chat import Request
from strop.llm.client import chat_model
from strop.release import tracking
from strop.reward.features import FeatureSet
from strop.reward.features.relevance import STOCK_PHRASES
from strop.store import key
from tests.web.conftest import eventually

SECRET = "My account is zq7731."


def tables_holding(store, text):
    """In strop's schema and MLflow's, which has the traces."""
    tables = store.query(
        "select schemaname || '.' || tablename as name from pg_tables where schemaname ^@ 'strop'"
    )
    sql = "select 1 from {} t where strpos(t::text, %s) > 0 limit 1"
    return {t["name"] for t in tables if store.query(sql.format(t["name"]), [text])}


def prompts(store):
    return {row["text"] for row in store.query("select text from prompts")} | {
        r.prompt.text for r in logged(store)
    }


def test_forgetting_a_prompt_leaves_its_text_and_vectors_nowhere(server, llm, store, strop):
    llm.script = lambda call: f"You said: {call.last}"
    server.ask(SECRET)
    server.ask(SECRET, f"You said: {SECRET}", "And then?")
    server.feedback(server.ask("Something else"), thumb="up")
    FeatureSet(store.settings.features).vectors([(SECRET, "An answer")], store)
    with tracking.run(store, "nightly"), traces.trace("sharpen"):
        chat_model(store.settings.chat, replay=store).complete(Request(Prompt(SECRET).chat()))
    assert store.query("select 1 from strop_mlflow.spans")
    assert tables_holding(store, "zq7731") >= {"strop.messages", "strop.replies"}

    assert strop("forget", SECRET, "--json").json["prompts"] == 2

    assert tables_holding(store, "zq7731") == set()
    assert {row["key"] for row in store.query("select key from features")} == set(map(key, STOCK_PHRASES))
    assert prompts(store) == {"Something else"}


def test_deleting_a_response_takes_its_whole_conversation_and_its_labels(server, store):
    first = server.ask("One")
    server.feedback(server.ask("One", "ok", "Two"), thumb="up")
    server.ask("Unrelated")

    assert server.http.delete(f"/v1/responses/{first['id']}").json()["prompts"] == 2

    assert prompts(store) == {"Unrelated"}
    assert store.query("select 1 from ratings union select 1 from feedback") == []
    assert server.http.delete(f"/v1/responses/{first['id']}").status_code == 404


def test_retention_deletes_old_traffic_and_keeps_what_is_recent_or_imported(serve, store):
    server = serve()
    save(store, [Record(Prompt("imported first"))])
    for text in ["old", "imported first", "imported later", "asked again"]:
        server.feedback(server.ask(text), thumb="up")
    save(store, [Record(Prompt("imported later"), (Output("a"), Output("b")), "a", source="file")])
    store.query("update conversations set last_at = last_at - interval '31 days'")
    server.feedback(server.ask("asked again"), thumb="up")

    serve(serve={"retention_days": 30})

    eventually(lambda: "old" not in prompts(store))
    assert prompts(store) == {"imported first", "imported later", "asked again"}


def test_forget_says_when_nothing_matched_and_wants_one_argument(strop):
    assert "nothing was deleted" in strop("forget", "never asked").out
    assert strop("forget").code == 2

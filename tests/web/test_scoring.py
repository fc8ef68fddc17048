import asyncio
from contextlib import contextmanager

import psycopg
import pytest

from strop.errors import ServiceError
from strop.release import decisions
from strop.release.assets import REWARD
from strop.reward.loading import champion_model
from strop.reward.model import RewardModel
from strop.web.endpoint.batching import Batcher
from strop.web.endpoint.lineup import Lineup, refreshed
from tests.release.versions import propose
from tests.reward.toy import toy_example, train_champion
from tests.web.conftest import eventually

PROMPT, GOOD, BAD = toy_example(1000)


@pytest.fixture
def model(llm, store):
    train_champion(store)
    return champion_model(store)


def score(server):
    return server.http.post("/v1/score", json={"prompt": PROMPT, "output": GOOD})


@contextmanager
def database_down(store):
    name = psycopg.conninfo.conninfo_to_dict(store.url)["dbname"]
    with psycopg.connect(store.url, dbname="postgres", autocommit=True) as connection:
        connection.execute(f"alter database {name} allow_connections false")
        connection.execute(
            "select pg_terminate_backend(pid) from pg_stat_activity where datname = %s", [name]
        )
        yield
        connection.execute(f"alter database {name} allow_connections true")


def test_scores_and_ranks_are_the_librarys_and_follow_the_champion_while_mlflow_is_broken(
    model, server, llm, store, monkeypatch
):
    proposal = propose(store, REWARD, model.files()).proposal
    monkeypatch.setenv("MLFLOW_TRACKING_URI", llm.ollama_url)
    chat = [{"role": "user", "content": PROMPT}]

    ranked = server.http.post("/v1/rank", json={"prompt": chat, "outputs": [BAD, GOOD]}).json()

    assert [found["index"] for found in ranked["ranking"]] == [1, 0]
    assert [found["score"] for found in ranked["ranking"]] == pytest.approx(
        model.rank(PROMPT, [GOOD, BAD]).values
    )
    assert score(server).json()["score"] == pytest.approx(model.score([(PROMPT, GOOD)]).values[0])
    assert server.http.post(f"/proposals/{proposal}", data={"decision": "approve"}).status_code == 303
    eventually(lambda: score(server).json()["version"] == 2)
    for _ in range(2):
        decisions.rollback(store, "reward")
    eventually(lambda: score(server).status_code == 409)


def test_waiting_requests_share_one_batch_and_a_bad_one_fails_alone(model, store, monkeypatch):
    reward, sizes, real = refreshed(store, Lineup()).get("reward", {"reward": 1}), [], RewardModel.score

    def counted(self, examples):
        sizes.append(len(examples))
        if any(output == "unreadable" for _, output in examples):
            raise ServiceError("no usable vector")
        return real(self, examples)

    async def together(outputs):
        scorer = Batcher()
        running = asyncio.create_task(scorer.run())
        found = await asyncio.gather(
            *(scorer.score(reward, PROMPT, [o]) for o in outputs), return_exceptions=True
        )
        running.cancel()
        return found

    expected = model.score([(PROMPT, GOOD), (PROMPT, BAD)]).values.tolist()
    monkeypatch.setattr(RewardModel, "score", counted)

    assert [found.values[0] for found in asyncio.run(together([GOOD, BAD] * 5))] == pytest.approx(
        expected * 5, abs=1e-4
    )
    assert sizes == [10]
    good, failed = asyncio.run(together([GOOD, "unreadable"]))
    assert (good.values[0], str(failed)) == (pytest.approx(expected[0], abs=1e-4), "no usable vector")


def test_with_postgres_down_the_champion_answers_feedback_gets_503_and_no_response_is_lost(
    model, server, store
):
    with database_down(store):
        response = server.ask("Hello", "Hi", "Are you there?")
        assert response["strop"]["versions"] == {"reward": 1}
        assert score(server).json()["version"] == 1
        assert server.feedback(response, thumb="up").status_code == 503
        eventually(lambda: server.http.get("/health").json()["failing"] == ["database"])

    eventually(lambda: server.feedback(response, thumb="up").status_code == 200)
    assert store.query("select response_id from feedback") == [{"response_id": response["id"]}]


def test_a_score_can_name_the_least_supported_sentence(model, server):
    notes = (
        "The pool opens at 7 and shuts at 21. Towels are free for guests, and lockers take a coin of 2 euros. "
        * 2
    )
    chat = [{"role": "system", "content": notes}, {"role": "user", "content": "Tell me about the pool."}]
    body = {"prompt": chat, "output": "Towels are free for guests. The pool opens at 9.", "explain": True}
    found = server.http.post("/v1/score", json=body).json()["least_supported"]
    assert found["sentence"] == "The pool opens at 9."
    assert "opens at 7" in found["passage"]

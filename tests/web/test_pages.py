"""The review pages, in Chromium."""

import pytest
from playwright.sync_api import expect

from strop.conversations.records import Output, Prompt, Record
from strop.conversations.saving import save
from strop.release import assets, ledger
from strop.release.assets import REWARD, Asset
from strop.release.verdict import Evidence
from strop.reward.loading import champion_model
from tests.release.versions import CLEAR_GAIN, promote, propose
from tests.reward.toy import toy_example, train_champion

MARKUP = "<script>window.ran = 1</script><img src=x onerror='window.ran = 1'>{{ 7*7 }}{% raw %}\"'"


@pytest.fixture(autouse=True)
def patient():
    expect.set_options(timeout=60_000)


@pytest.fixture
def quick_training(monkeypatch):
    monkeypatch.setenv("STROP_FEATURES__SOURCES", '["surface"]')
    monkeypatch.setenv("STROP_TRAIN", '{"penalties": [3], "members": 2, "epochs": 8}')


def test_the_whole_loop_from_feedback_to_a_new_version_and_back(
    quick_training, page, server, llm, strop, prefect_server
):
    def ask(prompt):
        return server.openai.chat.completions.create(
            model="scripted", messages=[{"role": "user", "content": prompt}]
        )

    for prompt, good, bad in map(toy_example, range(200)):
        llm.script = lambda call, bad=bad: bad
        server.openai.post(
            "/feedback", body={"response_id": ask(prompt).id, "correction": good}, cast_to=object
        )
    run = strop("run", "--json").json
    assert (run["verdict"], ask("Hello").strop["versions"]) == ("better", {})

    page.goto("/releases")
    page.locator(f"#proposal-{run['proposal']}").get_by_label("Reason").fill("Looks right")
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_role("status")).to_have_text(f"reward version {run['version']} was promoted.")
    assert ask("Hello").strop["versions"] == {"reward": run["version"]}

    page.get_by_text("roll back…").click()
    page.get_by_role("button", name="Roll back to no champion").click()
    expect(page.get_by_role("status")).to_contain_text("was rolled back")
    assert ask("Hello").strop["versions"] == {}
    assert [(e["event"], e["actor"], e["reason"]) for e in strop("history", "--json").json["ledger"][1:]] == [
        ("approval", "reviewer", "Looks right"),
        ("promotion", "reviewer", ""),
        ("rollback", "reviewer", ""),
    ]


def test_compare_is_blind_and_works_from_the_keyboard(page, store):
    outputs = (Output("one", "critic"), Output("two", "devil"))
    save(store, [Record(Prompt(f"Question {i}"), outputs) for i in range(4)])
    page.goto("/compare")
    assert "critic" not in page.content()

    def press(key):
        with page.expect_navigation():
            page.keyboard.press(key)

    def labels():
        sql = """select case preferred when 'tie' then 'tie' else text end as said from pairs
                 join outputs o on o.id = case preferred when 'a' then output_a else output_b end
                 order by labelled_at"""
        return [row["said"] for row in store.query(sql)]

    chosen = []
    for side in "ab":
        chosen.append(page.inner_text(f"#{side}"))
        press(side)
    press("s")
    press("t")
    assert labels() == [*chosen, "tie"]
    expect(page.get_by_text("Nothing to compare")).to_be_visible()

    for _ in range(3):
        press("u")
    assert (labels(), page.inner_text("#b")) == (chosen[:1], chosen[1])


def test_markup_and_template_syntax_in_users_text_stay_text_on_every_page(page, server, store):
    goal = store.changed(goal=MARKUP)
    train_champion(goal)
    record = Record(Prompt(MARKUP), (Output(f"a{MARKUP}", MARKUP), Output(f"b{MARKUP}")))
    save(goal, [record])
    first, second = (str(output.id(record.prompt.id(goal.goal_id))) for output in record.outputs)
    notes = {
        "changed": [{"first": first, "second": second, "target": 1, "candidate_right": True}],
        "said": MARKUP,
    }
    propose(
        goal, REWARD, champion_model(goal).files(), evidence=Evidence(**vars(CLEAR_GAIN) | {"notes": notes})
    )
    promote(goal, Asset(MARKUP, "text"), {"text": b"plain"})
    ledger.reject(goal, propose(goal, Asset(MARKUP, "text"), {"text": b"other"}).proposal, MARKUP, MARKUP)
    propose(goal, Asset(MARKUP, "text"), {"text": MARKUP.encode()})
    requested = []
    page.on("request", lambda request: requested.append(request.url))

    page.goto("/releases")
    page.click(".goals summary")
    page.get_by_role("link", name="<script>").click()
    for name, times in {"Releases": 9, "Compare": 3, "Overview": 3}.items():
        page.get_by_role("link", name=name).click()
        expect(page.locator("[data-load] .empty")).to_have_count(0)
        assert page.text_content("main").count(MARKUP) >= times, name
        assert page.locator("body script, img").count() == 0
        assert page.evaluate("window.ran") is None

    assert all(url.startswith(server.url) for url in requested)
    expect(page.locator("svg .dot")).not_to_have_count(0)
    expect(page.get_by_role("row", name="reward model 1, on held-out pairs")).to_be_visible()


def test_a_proposal_shows_its_diff_and_a_decision_from_a_stale_page_is_refused(page, store):
    asset = Asset("greeting", "text")
    promote(store, asset, {"text": b"Greet.\nBe brief."})
    propose(store, asset, {"text": b"Greet.\nBe kind."})
    page.goto("/releases")
    assert page.locator(".removed, .added").all_inner_texts() == ["-Be brief.", "+Be kind."]

    page.get_by_label("Reason").first.press("Enter")
    page.get_by_role("button", name="Reject").click()
    expect(page.get_by_role("status")).to_have_text("greeting version 2 was rejected.")

    promote(store, asset, {"text": b"Newer."})
    page.get_by_text("roll back…").click()
    page.get_by_role("button", name="Roll back to no champion").click()
    expect(page.locator("main")).to_contain_text("is now version 3, not 1")
    assert assets.champions(store) == {"greeting": 3}

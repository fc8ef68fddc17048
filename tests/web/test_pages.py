"""The pages, in Chromium. They share one file so that they share one browser."""

import re
from dataclasses import replace

import httpx
import pytest
from playwright.sync_api import expect

from benchmarks.traffic import conversations, play
from strop.conversations import (
    Conversation,
    Output,
    Prompt,
    Record,
    Response,
    logged,
    save,
    save_conversations,
)
from strop.conversations.grades import grade_responses
from strop.labels.offers import offer
from strop.mining import causes, complaints
from strop.release import REWARD, Constraint, Evidence, assets, ledger
from strop.release.assets import Asset
from strop.release.changed import Changed, Shown, totals
from strop.reward import champion_model
from strop.scoring import EachAlone, Identity, Score
from tests.evolve import shop
from tests.release.versions import CLEAR_GAIN, promote, propose
from tests.reward.toy import toy_example, train_champion
from tests.web.conftest import click, eventually, press, sign_in

MARKUP = "<script>window.ran = 1</script><img src=x onerror='window.ran = 1'>{{ 7*7 }}{% raw %}\"'"
GREETING = Asset("greeting", "text")
PHONE = {"width": 390, "height": 844}


@pytest.fixture
def quick_training(monkeypatch):
    monkeypatch.setenv("STROP_FEATURES__SOURCES", '["surface"]')
    monkeypatch.setenv("STROP_TRAIN", '{"penalties": [3], "members": 2, "epochs": 8}')


def pairs(store, count):
    outputs = (Output("one", "critic"), Output("two", "devil"))
    save(store, [Record(Prompt(f"Question {i}"), outputs) for i in range(count)])


def winners(store):
    sql = """select case preferred when 'tie' then 'tie' else text end as said from pairs
             join outputs o on o.id = case preferred when 'a' then output_a else output_b end order by labelled_at"""
    return [row["said"] for row in store.query(sql)]


def loaded(page):
    expect(page.locator("[data-load]", has_text=re.compile("Loading|could not be loaded"))).to_have_count(0)


def test_the_whole_loop_from_feedback_to_a_new_version_and_back(
    quick_training, page, server, llm, strop, prefect_server
):
    for prompt, good, bad in map(toy_example, range(200)):
        llm.script = lambda call, bad=bad: bad
        server.feedback(server.ask(prompt), correction=good)
    run = strop("run", "--json").json
    assert (run["verdict"], server.ask("Hello")["strop"]["versions"]) == ("better", {})

    page.goto("/")
    click(page, f"See proposal {run['proposal']}", "link")
    assert page.inner_text("#sentence") in " ".join(strop("status").out.split())
    page.get_by_label("Reason").fill("Looks right")
    click(page, "Approve")
    expect(page.get_by_role("status")).to_contain_text("reviewer approved version 1 of the reward model")
    assert server.ask("Hello")["strop"]["versions"] == {"reward": run["version"]}

    click(page, "Roll back…", "link")
    expect(page.locator("#restores")).to_contain_text("leaves no reward model")
    click(page, "Roll back version 1")
    expect(page.get_by_role("status")).to_contain_text("reviewer rolled back version 1 of the reward model")
    assert server.ask("Hello")["strop"]["versions"] == {}
    assert [(e["event"], e["actor"], e["reason"]) for e in strop("history", "--json").json["ledger"][1:]] == [
        ("approval", "reviewer", "Looks right"),
        ("promotion", "reviewer", ""),
        ("rollback", "reviewer", ""),
    ]


def test_a_proposal_gives_true_totals_of_both_kinds_in_plain_words_and_stays_open_for_good(page, store):
    scores = [(0, 1)] * 186 + [(1, 0)] * 28 + [(1, 1)] * 86
    moved = [
        Changed([{"role": "user", "content": f"Question {i}"}], Shown("old", old, ""), Shown("new", new, ""))
        for i, (old, new) in enumerate(scores[:214])
    ]
    old, new = zip(*scores, strict=True)
    checks = (
        Constraint("sharpens no worse", True, "it scores +0.0 [-100.0, +100.0] points, n=1"),
        Constraint("prefers originals to spoiled copies", True, "padded 60/60"),
    )
    evidence = Evidence(new, old, range(300), constraints=checks, changed=moved, notes=totals(moved))
    promote(store, GREETING, {"text": b"Greet.\nBe brief, always."})
    first, second = (
        propose(store, GREETING, {"text": b"Greet.\nBe %s, always." % word}, evidence=evidence).proposal
        for word in (b"kind", b"warm")
    )

    def read(proposal):
        page.goto(f"/proposals/{proposal}")
        expect(page.locator("#sentence")).to_contain_text(
            re.compile("in place of version 1.* sure that it gains")
        )
        expect(page.locator("#totals a")).to_have_text(["186 got better", "28 got worse"])
        page.get_by_role("link", name="got worse").click()
        expect(page.locator("#worse summary")).to_have_text("See 20 of the 28 examples that got worse")
        expect(page.locator("#worse .example").first).to_contain_text("With this version · score 0")
        expect(page.locator("#better .example")).to_have_count(20)
        expect(page.locator(".checks .tag")).to_have_text(["too few examples to tell", "passed"])
        assert not re.search(r"\d \[|\bn=|groups|spoiled|Brier|✓", page.text_content("main"))

    read(first)
    assert page.locator(".diff mark").all_inner_texts() == ["brief", "kind"]
    click(page, "Approve")
    for proposal, fate in {first: "It is in use now", second: "can no longer be approved"}.items():
        read(proposal)
        expect(page.get_by_role("status")).to_contain_text(fate)
        expect(page.get_by_role("button", name="Approve")).to_have_count(0)


def test_no_decision_is_taken_by_accident_or_twice_or_from_a_stale_page(page, store):
    promote(store, GREETING, {"text": b"First."})
    proposal = propose(store, GREETING, {"text": b"Second."}).proposal
    tabs = [page, page.context.new_page(), page.context.new_page()]
    for tab in tabs:
        tab.goto(f"/proposals/{proposal}")

    page.get_by_label("Reason").press("Enter")
    assert ledger.proposal(store, proposal).status == "pending"
    page.get_by_role("button", name="Approve").dblclick()
    expect(page.get_by_role("status")).to_contain_text("reviewer approved version 2")
    click(tabs[1], "Approve")
    expect(tabs[1].get_by_role("status")).to_contain_text("reviewer approved version 2")
    click(tabs[2], "Reject")
    expect(tabs[2].get_by_role("alert")).to_contain_text("was already approved")

    for tab in tabs[:2]:
        tab.goto("/rollback?asset=greeting")
    expect(page.locator("#restores")).to_contain_text("restores version 1")
    assert page.locator(".removed, .added").all_inner_texts() == ["Second.", "First."]
    page.get_by_label("Reason").press("Enter")
    assert assets.champions(store) == {"greeting": 2}
    for tab in tabs[:2]:
        tab.get_by_role("button", name="Roll back").dblclick()
        expect(tab.get_by_role("status")).to_contain_text("Version 1 is in use again")
    assert [entry.event for entry in ledger.history(store)][4:] == ["approval", "promotion", "rollback"]

    page.goto("/rollback?asset=greeting")
    promote(store, GREETING, {"text": b"Third."})
    click(page, "Roll back")
    expect(page.get_by_role("alert")).to_contain_text("is now version 3, not 1")


def test_compare_is_blind_and_only_a_meant_key_votes(page, store):
    pairs(store, 4)
    page.goto("/compare")
    stale = page.context.new_page()
    stale.goto("/compare")
    assert "critic" not in page.content()

    for key in ("Shift+ArrowLeft", "Shift+ArrowRight", "ArrowLeft", "Shift+T", "Control+a"):
        page.keyboard.press(key)
    chosen = []
    for side in "ba":
        chosen.append(page.inner_text(f"#{side}"))
        press(page, side)
        expect(page.get_by_role("status")).to_have_text(f"You said that {side.upper()} was better.")
    click(stale, "Skip")
    expect(stale.get_by_role("status")).to_contain_text("Nothing was changed")
    press(page, "s")
    press(page, "t")
    assert winners(store) == [*chosen, "tie"]

    for _ in range(3):
        press(page, "u")
    assert (winners(store), page.inner_text("#a")) == (chosen[:1], chosen[1])


def test_it_is_always_clear_who_is_signed_in_and_to_which_goal(visitor, server, store):
    pairs(store.changed(goal="my tone"), 2)
    page = visitor()
    page.goto("/compare?goal=my+tone")
    page.evaluate("document.forms[0].noValidate = true")
    sign_in(page, "  ", server.password)
    expect(page.get_by_role("alert")).to_contain_text("Give your name")
    sign_in(page, "Ann", "a guess")
    expect(page.get_by_role("alert")).to_have_text("That is not the password.")
    sign_in(page, "Ann", server.password)
    press(page, "a")

    for path in ("/proposals/99", "/nowhere", "/conversations/x", "/releases"):
        page.goto(f"{path}?goal=my+tone")
        expect(page.locator("header")).to_contain_text(re.compile(r"Goal my tone.*Ann", re.DOTALL))
    expect(page.locator("main code").first).to_have_text("strop run --goal 'my tone'")
    assert page.goto("/?goal=my+tome").status == 404
    expect(page.get_by_role("alert")).to_contain_text("no goal named “my tome”")

    # Whatever listens on another port of this host is sent the cookie too.
    cookies = {cookie["name"]: cookie["value"] for cookie in page.context.cookies()}
    with httpx.Client(base_url=server.url, cookies=cookies) as other:
        assert other.post("/compare/1/undo?goal=my+tone").status_code == 403
        assert other.get("/v1/models").status_code == 401
        click(page, "Sign out")
        assert other.get("/releases").status_code == 401
    page.goto("/compare?goal=my+tone")
    sign_in(page, " aNN ", server.password)
    expect(page.locator("main")).to_contain_text("1 vote by Ann")


def test_there_is_always_useful_work_and_a_vote_is_followed_by_the_least_supported_sentence(
    page, visitor, server, store, llm
):
    passage = (
        "The Alder tent weighs 900 grams. It is made in a small workshop, and comes in moss green or grey. "
        * 2
    )
    messages = [
        {"role": "system", "content": passage},
        {"role": "user", "content": "How heavy is the Alder tent?"},
    ]
    llm.script = lambda call: f"Glad you asked. The Alder tent weighs {900 if call.seed else 450} grams."
    server.feedback(server.ask(messages=messages), thumb="down")
    assert len(llm.calls) == 1

    page.goto("/compare")
    expect(page.get_by_role("heading", level=1)).to_have_text("Is this answer good?")
    expect(page.locator(".doubt")).to_have_count(0)
    eventually(lambda: len(store.query("select id from outputs")) == 2)
    page.get_by_label("Comment").press_sequentially("not so\n")
    click(page, "No, bad")
    expect(page.locator(".doubt mark")).to_have_text("450")
    expect(page.locator(".doubt")).to_contain_text("weighs 900 grams")
    assert [(o.rater, o.outcome, o.comment) for o in logged(store)[0].feedback][1:] == [
        ("reviewer", 0, "not so")
    ]
    assert sorted(page.locator(".rival mark").all_inner_texts()) == ["450", "900"]

    other = visitor("Bo")
    other.goto("/compare")
    press(other, "n")
    expect(other.get_by_text("You have seen everything")).to_be_visible()
    store.query("update ballots set shown_at = now() - interval '11 minutes'")
    other.reload()
    press(other, "t")
    third = visitor("Cy")
    third.goto("/compare")
    press(third, "t")
    assert winners(store) == ["tie", "tie"]


def test_long_and_formatted_answers_are_easy_to_read_on_a_phone_and_the_buttons_stay_put(visitor, store):
    code = (
        "## Steps\n\n1. **Unpack** it\n\n```python\ndef pitch(tent):\n    return %d\n```\n\n"
        + "Then wait.\n\n" * 400
    )
    prompt = Prompt("Read this first. " + "Some passage. " * 2000 + "What comes next?")
    pairs(store, 1)
    offer(store, [(prompt, Output(code % 1), Output(code % 2))])
    page = visitor("Ann", viewport=PHONE)

    page.goto("/compare")
    for shown in ("Read this first.", "What comes next?"):
        expect(page.locator("#prompt").get_by_text(shown)).to_be_in_viewport()
    assert page.locator("#a :is(h2, li strong, pre .code-k, mark)").all_inner_texts()[:4] == [
        "Steps",
        "Unpack",
        "def",
        "return",
    ]
    assert page.locator("#b").bounding_box()["y"] < 1.2 * PHONE["height"]
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    places = [button.bounding_box() for button in page.locator(".votes button:visible").all()]
    assert all(0 <= place["x"] <= PHONE["width"] - place["width"] for place in places)
    page.get_by_role("button", name="Show all").first.click()
    assert page.locator("#a").bounding_box()["height"] > 10_000

    click(page, "Tie")
    assert [button.bounding_box() for button in page.locator(".votes button:visible").all()] == places


def test_an_owner_goes_from_the_overview_to_a_complaint_and_deals_with_it(page, server, store, llm):
    llm.script = shop.script
    promote(store, Asset("system", "text"), {"text": b"Be brief."})
    replies = []

    def chat(body):
        replies.append(server.ask(**body))
        return replies[-1]["choices"][0]["message"]

    for held in conversations(1, 13):
        list(play(held, chat, passages=2))
        server.feedback(replies[-1], thumb="down")
    (ordering,) = [held for held in conversations(1, 13) if "order" in held.said[-1]][:1]
    scorer = EachAlone(Identity("own", "grade"), lambda *_: Score(0.25, feedback="Too vague."))
    grade_responses(store, scorer, [reply["id"] for reply in replies])
    causes.by_cause(store.changed(mining={"judge": False}), complaints.find(store))

    page.goto("/")
    loaded(page)
    expect(page.locator(".tiles b")).to_have_text(["13", "0%", "25", "–"])
    expect(page.locator("#feedback svg")).to_contain_text("0 up, 13 down")
    expect(page.locator("#feedback svg")).to_contain_text("system v1")
    expect(page.locator("#releases")).to_contain_text("is on trial")
    expect(page.locator("#progress")).to_contain_text("13 labels of about 100")
    server.feedback(replies[-1], thumb="up")
    page.reload()
    expect(page.locator("#liked b")).to_have_text("8%")

    click(page, causes.NO_REASON, "link")
    expect(page.locator(".listing li")).to_have_count(13)
    page.get_by_label("Search").fill(ordering.said[-1])
    click(page, "Search")
    with page.expect_navigation():
        page.locator(".listing a").click()
    assert page.locator(".user .text").all_inner_texts() == list(ordering.said)
    for fold in ("Instructions and passages", "Calls the tool find_order", "The tool’s result"):
        expect(page.locator("details:not([open]) > summary", has_text=fold).first).to_be_visible()

    answer = page.locator("#answer-1")
    click(page, "Good")
    expect(answer.get_by_role("status")).to_have_text("You rated this answer good.")
    for act, noun in {"Comment": "comment", "Correct it": "correction"}.items():
        answer.get_by_text(act, exact=True).click()
        answer.get_by_label(f"Your {noun}").fill(f"My\n{noun}")
        click(page, f"Save {noun}")
        expect(answer.get_by_role("status")).to_have_text(f"Your {noun} was saved.")
    said = store.query(
        "select outcome, comment, correction from feedback where rater = 'reviewer' order by given_at"
    )
    assert [tuple(row.values()) for row in said] == [
        (1, "", ""),
        (None, "My\ncomment", ""),
        (0, "", "My\ncorrection"),
    ]
    assert store.query("select evidence from ratings where rater = 'reviewer'") == [{"evidence": False}]
    click(page, "Take back")
    assert store.query("select id from ratings where rater = 'reviewer'") == []

    click(page, "Delete…", "link")
    page.get_by_role("button", name="Delete for good").dblclick()
    expect(page.get_by_role("status")).to_contain_text("was deleted")
    expect(page.locator(".listing li")).to_have_count(12)
    assert ordering.user not in {response.user for response in logged(store)}


def test_markup_and_template_syntax_in_users_text_stay_text_on_every_page(visitor, server, store):
    goal, page = store.changed(goal=MARKUP), visitor(MARKUP)
    train_champion(goal)
    record = Record(Prompt(MARKUP), (Output(f"a{MARKUP}", MARKUP), Output(f"b{MARKUP}")))
    offer(goal, [(record.prompt, *record.outputs)])
    first, second = (str(output.id(record.prompt.id(goal.goal_id))) for output in record.outputs)
    notes = {"changed": [{"first": first, "second": second, "target": 1, "candidate_right": True}]}
    model = propose(goal, REWARD, champion_model(goal).files(), evidence=replace(CLEAR_GAIN, notes=notes))
    promote(goal, Asset(MARKUP, "text"), {"text": b"plain"})
    text = propose(goal, Asset(MARKUP, "text"), {"text": MARKUP.encode()})
    ledger.reject(goal, text.proposal, MARKUP, MARKUP)
    messages = tuple({"role": role, "content": MARKUP} for role in ("system", "user", "tool", "assistant"))
    answered = Response(3, model=MARKUP, rivals=(Output(MARKUP, MARKUP),))
    (stored,) = save_conversations(goal, [Conversation(messages, (answered,), MARKUP, MARKUP)]).ids
    requested = []
    page.on("request", lambda request: requested.append(request.url))

    page.reload()
    page.click(".goals summary")
    click(page, "<script>", "link")
    query = page.url.partition("?")[2]
    times = {
        "/releases": 5,
        "/compare": 4,
        "/": 1,
        "/models": 2,
        "/conversations": 2,
        f"/conversations/{stored}": 9,
    }
    times |= {f"/proposals/{model.proposal}": 3, f"/proposals/{text.proposal}": 5}
    for path, least in times.items():
        page.goto(f"{path}?{query}")
        loaded(page)
        assert page.text_content("main").count(MARKUP) >= least, path
        assert page.locator("body script, img").count() == 0
        assert page.evaluate("window.ran") is None

    assert all(url.startswith(server.url) for url in requested)
    page.goto(f"/models?{query}")
    expect(page.get_by_role("row", name="reward model 1, on pairs that it never saw")).to_be_visible()
    expect(page.get_by_role("img")).to_have_count(2)

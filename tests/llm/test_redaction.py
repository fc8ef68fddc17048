import hashlib

import pytest

from strop.llm import chat_model, redact
from strop.scoring.judge import rate

# Joined here, so that no scanner takes this file for a leak.
TOKEN = "a1B2" * 9


@pytest.mark.parametrize(
    ("text", "left"),
    [
        (f"use sk-proj-{TOKEN} now", "use [REDACTED] now"),
        (f"ghp_{TOKEN}", "[REDACTED]"),
        (f'{{"log": "one\\nxoxb-{TOKEN}"}}', '{"log": "one\\n[REDACTED]"}'),
        ("id AKIA" + "A1B2" * 4, "id [REDACTED]"),
        (f"eyJ{TOKEN}.{TOKEN}.{TOKEN}", "[REDACTED]"),
        ("postgres://me:hunter2@db/app", "postgres://me:[REDACTED]@db/app"),
        ("https://me:p@ss@host/x", "https://me:[REDACTED]@host/x"),
        ("a -----BEGIN RSA PRIVATE KEY-----\nMIIB\n-----END RSA PRIVATE KEY----- b", "a [REDACTED] b"),
        ("-----BEGIN OPENSSH PRIVATE KEY-----\ncut short", "[REDACTED]"),
        (
            "curl -H 'Authorization: Bearer abc.def' -u me:pw",
            "curl -H 'Authorization: Bearer [REDACTED]' -u me:[REDACTED]",
        ),
        ("export DB_PASSWORD=swordfish", "export DB_PASSWORD=[REDACTED]"),
        ('{"api_key": "two words", "n": 1}', '{"api_key": "[REDACTED]", "n": 1}'),
        ('password   = "two words"', 'password   = "[REDACTED]"'),
        ("AZURE_OPENAI_KEY=0a1b2c3d4e5f", "AZURE_OPENAI_KEY=[REDACTED]"),
        ("DB_PASS=abc", "DB_PASS=[REDACTED]"),
        ("password:x", "password:[REDACTED]"),
        ("SECRET_KEY_BASE=0a1b2c3d4e5f", "SECRET_KEY_BASE=[REDACTED]"),
        ("Cookie: session=abc; theme=dark\nHost: shop", "Cookie: [REDACTED]\nHost: shop"),
        ("try dop_v1_" + hashlib.sha256().hexdigest() + " now", "try [REDACTED] now"),
        ("try shpat_" + hashlib.md5().hexdigest() + " now", "try [REDACTED] now"),
        ("Charge 4242 4242 4242 4242.", "Charge [REDACTED]."),
        ("5555555555554444 or 3782-822463-10005", "[REDACTED] or [REDACTED]"),
        ("my password is hunter22", "my password is [REDACTED]"),
        ("https://host/x?access_token=abcdefgh&page=2", "https://host/x?access_token=[REDACTED]&page=2"),
    ],
)
def test_a_secret_is_replaced_and_the_rest_is_kept(text, left):
    assert redact(text) == left


@pytest.mark.parametrize(
    "text",
    [
        "the task-management-system and disk-usage-report-2024-final",
        "sk-learn-is-a-library-name",
        "max_tokens=100000, and the password is required",
        "export API_KEY=$MY_KEY",
        "def log_in(password: str, token=None): return sorted(users, key=by_name)",
        "token = get_token(); compass: north; 12 tests pass: all green",
        "order 4242 4242 4242 4241, at 0.4242424242424242",
        "Cookie: a small baked treat",
        "http://localhost:8080/users/@me",
        "commit 3ffa0b2c9d1e4f5a6b7c8d9e0f1a2b3c4d5e6f70",
    ],
)
def test_text_that_only_resembles_a_secret_is_left(text):
    assert redact(text) == text


def test_a_judge_is_shown_no_secret(llm):
    llm.script = lambda call: '{"feedback": "Fine.", "score": 7}'

    rate(chat_model(llm.settings()), "Use DB_PASS=swordfish to log in.", f"I used ghp_{TOKEN} instead.")

    assert "Use DB_PASS=[REDACTED] to log in." in llm.calls[0].text
    assert TOKEN not in llm.calls[0].text

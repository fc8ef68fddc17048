import pytest

from strop.llm import redact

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
        "http://localhost:8080/users/@me",
        "commit 3ffa0b2c9d1e4f5a6b7c8d9e0f1a2b3c4d5e6f70",
    ],
)
def test_text_that_only_resembles_a_secret_is_left(text):
    assert redact(text) == text

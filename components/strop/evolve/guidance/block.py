"""The XML guidance block: one for each model family, written from an agent's failures."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from xml.sax.saxutils import escape

from strop.behaviour import Result
from strop.llm import SEVERAL, ChatModel, Request, redact
from strop.settings.agent import Family
from strop_prompts import render

log = logging.getLogger(__name__)

FAMILIES: dict[Family, str] = {
    "anthropic": r"claude|anthropic",
    "google": r"gemini|gemma|google",
    "minimax": r"minimax|abab",
    "openai": r"(?<![a-z])(chat)?gpt(?!q)|codex|\bo[1-9]\b|^openai/",
}
MAX_RULES = 3
MAX_RULE_LENGTH = 400


def family_of(model: str) -> Family:
    return next((name for name, pattern in FAMILIES.items() if re.search(pattern, model.lower())), "other")


def find_block(text: str, family: Family) -> re.Match[str] | None:
    return re.search(rf'<execution_guidance family="{family}">(.*?)</execution_guidance>', text, re.DOTALL)


def with_block(text: str, family: Family, block: str) -> str:
    """The text with this family's block replaced or, if it has none, added at the end."""
    newline = "\r\n" if "\r\n" in text else "\n"
    block = newline.join(block.splitlines())
    if found := find_block(text, family):
        return text[: found.start()] + block + text[found.end() :]
    gap = "" if not text else newline if text.endswith("\n") else newline * 2
    return text + gap + block + newline


def write_block(
    writer: ChatModel, text: str, family: Family, results: Sequence[Result], sample: int = 0
) -> str | None:
    """The block with new rules for each category that failed. None if no rule would change."""
    found = find_block(text, family)
    earlier = {
        tag: [line for line in rules.splitlines() if line.strip()]
        for tag, rules in re.findall(r"<(\w+)>(.*?)</\1>", found[1] if found else "", re.DOTALL)
    }
    by_tag = defaultdict(list)
    for result in results:
        by_tag[re.sub(r"\W+|^(?=\d)", "_", result.case.category)].append(result)
    sections = dict(earlier)
    for tag, own in by_tag.items():
        if any(result.outcome == "failed" for result in own):
            sections[tag] = _rules(writer, tag, earlier.get(tag, []), own, sample) or earlier.get(tag, [])
    sections = {tag: rules for tag, rules in sections.items() if rules}
    return None if sections == earlier else render("behaviour/block", family=family, sections=sections)


def _rules(writer: ChatModel, tag: str, earlier: list[str], results: list[Result], sample: int) -> list[str]:
    causes = defaultdict(list)
    for result in results:
        if result.outcome == "failed":
            causes[result.cause].append(result)
    prompt = render(
        "behaviour/rules",
        earlier=earlier,
        causes=sorted(causes.items(), key=lambda cause: -len(cause[1])),
        toolless=[
            r.case for r in results if r.case.validator.type == "no_tool_used" and r.outcome == "passed"
        ],
        most=MAX_RULES,
    )
    reply = writer.complete(
        Request([{"role": "user", "content": redact(prompt)}], sample=sample, about=SEVERAL)
    )
    # A reply that was cut short may end in half a rule.
    lines = reply.text.splitlines()[: -1 if reply.finish == "length" else None]
    bullets = [found[1] for line in lines if (found := re.match(r"\s*(?:[-*•]|\d+[.)])\s+(.*\S)", line))]
    plain = [line.strip() for line in lines if line.rstrip().endswith(".")]
    rules = [f"- {escape(r)}" for r in dict.fromkeys(bullets or plain) if len(r) <= MAX_RULE_LENGTH]
    if not rules:
        log.warning("The writer gave no usable rule for %s. agent.writer_model can name a stronger one.", tag)
    return rules[:MAX_RULES]

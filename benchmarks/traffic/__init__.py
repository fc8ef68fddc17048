"""Invented traffic of a shop's support assistant, shared by the tests and the benchmarks.

`conversations` gives what callers ask, `assistant` is a scripted LLM that answers from the passages and sometimes
errs, `play` sends a conversation through any chat function, and `grade` is the owner's own scorer.
"""

from benchmarks.traffic.assistant import assistant
from benchmarks.traffic.callers import Conversation, Exchange, conversations, play
from benchmarks.traffic.scorer import grade
from benchmarks.traffic.shop import INSTRUCTIONS

__all__ = ["INSTRUCTIONS", "Conversation", "Exchange", "assistant", "conversations", "grade", "play"]

"""List a goal's conversations, the latest first: all of them, or those that pass a filter."""

import json
import re
import string
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple

from strop.conversations.conversation import Source
from strop.conversations.reading import HEARD
from strop.conversations.trends import SCORES
from strop.store import Connection, Row, Store

Said = Literal["down", "up", "comment", "correction", "any", "none"]
SAID = HEARD | {"correction": "kind = 'correction'", "any": "(origin = 'people' or comment <> '')"}
FEW = 4000
"""A criterion with no more matches than this is read whole from its index."""
LATEST = 1500
"""How many conversations are tried one by one, where every criterion has more."""
MOST_TERMS = 12
SHORTEST_PREFIX = 3
FEEDBACK = "(select conversation_id, f.* from feedback f join responses on id = response_id)"
SCORED = f"(select conversation_id, s.* from ({SCORES}) s join responses on id = response_id)"


@dataclass(frozen=True)
class Filter:
    text: str = ""
    """Words that one message or comment has, or a conversation's name, its end user, or a response's id."""
    feedback: Said | None = None
    score: Literal["low", "high"] | None = None
    """Whether some answer scored under a half, or every scored answer at least that."""
    version: tuple[str, int] | None = None
    improved: bool = False
    """By sharpening."""
    responses: Sequence[str] | None = None
    since: datetime | None = None
    until: datetime | None = None

    @property
    def terms(self) -> list[str]:
        """Each word, or phrase in quotation marks."""
        found = re.findall(r'["“]([^"”]+)["”]|(\S+)', self.text)
        terms = (phrase.strip() or word.strip(string.punctuation) or word for phrase, word in found)
        return [term for term in terms if term][:MOST_TERMS]


@dataclass(frozen=True)
class Listed:
    id: int
    at: datetime
    source: Source
    name: str
    user: str
    opening: str
    """The start of the first message that is more than a greeting."""
    found: str
    """Part of a message, around the first term."""
    answers: int
    up: int
    down: int
    comment: str
    score: float | None
    """Its lowest."""


class _Criterion(NamedTuple):
    """A conversation meets it if any of these relations has a row of its own that passes the test."""

    ways: dict[str, str]

    def matches(self) -> str:
        return " union all ".join(
            f"select conversation_id from {rows} t where {test}" for rows, test in self.ways.items()
        )

    def met(self) -> str:
        # `offset 0` makes Postgres read the conversation's few rows, and not the test's index each time.
        tries = (
            f"exists (select from (select * from {rows} t where conversation_id = c.id offset 0) t where {test})"
            for rows, test in self.ways.items()
        )
        return f"({' or '.join(tries)})"


def find(
    store: Store, wanted: Filter, scorer: str | None, limit: int, before: tuple[datetime, int] | None = None
) -> list[Listed]:
    """`before` is the time and id of the last one already listed. `scorer` names whose scores count."""
    values: dict[str, Any] = {"goal": store.goal_id, "limit": limit, "scorer": scorer}
    values |= {"since": wanted.since, "until": wanted.until}
    values["at"], values["id"] = before or (None, None)
    bounds = {"since": "last_at >= %(since)s", "until": "last_at < %(until)s"}
    bounds["at"] = "(last_at, id) < (%(at)s, %(id)s::int8)"
    span = " and ".join(["goal_id = %(goal)s", *(test for name, test in bounds.items() if values[name])])
    with store.transaction() as connection:
        # A plan that expects an early match in a table's own order takes seconds when there is none.
        connection.execute("set local enable_seqscan = off")
        musts, must_nots = _criteria(connection, wanted, values)
        ids = _first(connection, span, musts, [f"not {each.met()}" for each in must_nots], values)
        return _listed(connection, ids, wanted.terms, scorer)


def describe(store: Store, conversation_id: int, scorer: str | None = None) -> Listed | None:
    with store.transaction() as connection:
        sql = "select id from conversations where id = %s and goal_id = %s"
        ids = [row["id"] for row in connection.execute(sql, [conversation_id, store.goal_id])]
        return next(iter(_listed(connection, ids, (), scorer)), None)


def _criteria(
    connection: Connection, wanted: Filter, values: dict[str, Any]
) -> tuple[list[_Criterion], list[_Criterion]]:
    """Those to meet, the likely rarest first, and those not to. What they refer to is added to `values`."""
    musts, must_nots = [], []
    if wanted.responses is not None:
        values["responses"] = list(wanted.responses)
        musts.append({"responses": "id = any(%(responses)s)"})
    if wanted.feedback == "none":
        must_nots.append({FEEDBACK: SAID["any"]})
    elif wanted.feedback:
        musts.append({FEEDBACK: SAID[wanted.feedback]})
    if wanted.version:
        values["version"] = json.dumps(dict([wanted.version]))
        musts.append({"responses": "versions <> '{}' and versions @> %(version)s::jsonb"})
    if wanted.improved:
        musts.append({"responses": "sharpening = 'improved'"})
    if wanted.terms:
        musts.append(_text(connection, wanted, values))
    if wanted.score:
        low = {SCORED: "scorer = %(scorer)s and score < 0.5"}
        musts.append(low if wanted.score == "low" else {SCORED: "scorer = %(scorer)s"})
        must_nots += [low] * (wanted.score == "high")
    return list(map(_Criterion, musts)), list(map(_Criterion, must_nots))


def _text(connection: Connection, wanted: Filter, values: dict[str, Any]) -> dict[str, str]:
    (row,) = connection.execute(
        r"""select string_agg('''' || regexp_replace(lexeme, '[''\\]', '\&\&', 'g') || ''''
                              || case when length(lexeme) >= %s then ':*' else '' end, ' & ') as query
            from unnest(words(%s))""",
        [SHORTEST_PREFIX, " ".join(wanted.terms)],
    )
    values |= {f"term{i}": term for i, term in enumerate(wanted.terms)}
    values |= {"query": row["query"], "whole": wanted.text.strip()}

    def within(column: str) -> str:
        tests = [f"strpos(lower({column}), lower(%(term{i})s)) > 0" for i in range(len(wanted.terms))]
        return " and ".join(tests + [f"words({column}) @@ %(query)s::tsquery"] * bool(row["query"]))

    return {
        "messages": within("text"),
        FEEDBACK: f"comment <> '' and {within('comment')}",
        "responses": "id = %(whole)s",
        "(select id as conversation_id, * from conversations)": (
            "(name <> '' and name = %(whole)s or end_user <> '' and end_user = %(whole)s)"
        ),
    }


def _first(
    connection: Connection, span: str, musts: list[_Criterion], others: list[str], values: dict[str, Any]
) -> list[int]:
    """The ids of one page. What is rare is found from its index. What is common is sought among the latest."""

    def ids(sql: str) -> list[int]:
        (row,) = connection.execute(f"select array({sql}) as ids", values, prepare=False, binary=True)
        return row["ids"]

    def page(
        among: str, tried: Sequence[_Criterion], most: object = "all", source: str = "conversations"
    ) -> list[int]:
        tests = " and ".join(["true", *others, *(each.met() for each in tried)])
        ordered = f"select id from {source} where {span} and {among} order by last_at desc, id desc"
        return ids(f"select id from ({ordered} limit {most} offset 0) c where {tests} limit %(limit)s")

    if not musts:
        return page("true", ())
    for rare in musts:
        values["few"] = ids(f"{rare.matches()} limit {FEW + 1}")
        if len(values["few"]) <= FEW:
            return page("id = any(%(few)b::int8[])", [each for each in musts if each is not rare])
    if len(found := page("true", musts, LATEST)) == values["limit"]:
        return found
    connection.execute("set local enable_seqscan = on")
    older = f"(select * from conversations where {span} and id in ({musts[0].matches()}) offset 0) c"
    return page("true", musts[1:], source=older)


def _listed(connection: Connection, ids: list[int], terms: Sequence[str], scorer: str | None) -> list[Listed]:
    rows: list[Row] = connection.execute(
        f"""select c.id, last_at as at, source, name, end_user as user, said.*, heard.*,
                   (select count(*) from responses where conversation_id = c.id) as answers,
                   (select min(score) from (select * from {SCORED} t where conversation_id = c.id offset 0) t
                    where scorer = %(scorer)s) as score
            from unnest(%(ids)s::int8[]) with ordinality wanted (id, place) join conversations c using (id),
            lateral (select coalesce((select left(text, 300) from messages where conversation_id = c.id
                                      order by role <> 'user', octet_length(text) < 13, position limit 1), '')
                            as opening,
                            coalesce((select substr(text, greatest(strpos(lower(text), lower(%(first)s)) - 80, 1), 300)
                                      from messages where conversation_id = c.id and %(first)s <> '' and not exists (
                                          select from unnest(%(terms)s::text[]) term
                                          where strpos(lower(text), lower(term)) = 0)
                                      order by position limit 1), '') as found) said,
            lateral (select count(*) filter (where {SAID["up"]}) as up, count(*) filter (where {SAID["down"]}) as down,
                            coalesce(left(max(comment) filter (where origin = 'people'), 300), '') as comment
                     from {FEEDBACK} t where conversation_id = c.id) heard
            order by place""",
        {"ids": ids, "terms": list(terms), "first": "".join(terms[:1]), "scorer": scorer},
        prepare=False,
    ).fetchall()
    return [Listed(**row) for row in rows]

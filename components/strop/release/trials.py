"""Did it help? A new policy or text serves beside its predecessor for a while, and the lead goes in the ledger."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import numpy as np
from psycopg.types.json import Jsonb
from pydantic import TypeAdapter

from strop.conversations import grades
from strop.errors import StropError
from strop.llm import chat_model
from strop.release import arms, assets, decisions, ledger
from strop.release.comparison import SELECTED_BY
from strop.scoring import Answer, Identity, Question, Scorer, judge_scorer, own_scorer, verified
from strop.store import Row, Store

RECENT = timedelta(days=14)
TRIALS = """select l.id as promotion, l.at, name as asset, l.version, l.other as predecessor, result, ended,
                   verdict -> 'notes' -> %(note)s as selectors, details ->> 'scorer' as scorer,
                   not exists (select from ledger later where later.asset_id = l.asset_id and later.id > l.id
                               and later.event in ('promotion', 'rollback')) as serving
            from ledger l join assets on assets.id = l.asset_id
            join versions v on (v.asset_id, v.version) = (l.asset_id, l.version)
            join proposals on proposals.id = proposal_id join attempts on attempts.id = attempt_id
            left join trials on promotion = l.id
            where goal_id = %(goal)s and event = 'promotion' and kind <> 'reward' order by l.id"""


@dataclass(frozen=True)
class Trial:
    promotion: int
    """Its id in the ledger."""
    asset: str
    version: int
    predecessor: int | None
    """None for what the user had before strop."""
    ends: datetime
    ended: bool = False
    conversations: int = 0
    scorer: str | None = None
    found: arms.Weighed | None = None
    verified: bool = True
    """False if the figures are from nothing but the scorer that chose this version."""
    rolled_back: bool = False
    """By the monitor."""
    problem: str = ""
    """Why the scorer could not grade all of the traffic."""

    @property
    def worse(self) -> bool:
        return bool(self.found and self.found.lead.high < 0)

    def figures(self) -> str:
        if not (found := self.found):
            return f"{self.conversations:,} conversations had too little feedback to compare the two"
        graded = f"{self.scorer} on {self.conversations:,} conversations"
        basis = {
            "people": f"people's feedback on {found.rated:,} conversations",
            "scorer": graded if self.verified else f"{graded} (unverified, since that scorer chose it)",
            "both": f"{graded}, corrected by people's feedback on {found.rated:,}",
        }[found.basis]
        return (
            f"it scored {100 * found.champion.mean:.1f} against its predecessor's "
            f"{100 * found.predecessor.mean:.1f}, a lead of {found.lead.percent(signed=True)} points, by {basis}"
        )

    def finding(self) -> str:
        until = f"is on trial until {self.ends.astimezone():%Y-%m-%d}"
        if self.worse:
            return "was rolled back" if self.rolled_back else "is worse"
        if not (self.found and self.found.lead.low > 0):
            return (
                until if not self.ended else "made no clear difference" if self.found else "was not measured"
            )
        if not self.verified:
            return "seems to have helped" if self.ended else f"seems to help, and {until}"
        return "helped" if self.ended else f"is helping, and {until}"

    def sentence(self) -> str:
        subject = f"{self.asset} version {self.version} {self.finding()}"
        return f"{subject}: {self.figures()}." if self.conversations else f"{subject}."


TRIAL = TypeAdapter(Trial)


def share(store: Store, promotion: int, at: datetime) -> float:
    """The predecessor's share: as it is set, or else from how much feedback came before the promotion."""
    settings = store.settings.serve
    if settings.trial_share is not None:
        return settings.trial_share
    rated = grades.rated_conversations(store, at - RECENT, at) / RECENT.days * settings.trial_days
    # Were it to change, the arms would come from different days.
    sql = """insert into trials (promotion, share) values (%s, %s) on conflict (promotion)
             do update set share = coalesce(trials.share, excluded.share) returning share"""
    return store.query(sql, [promotion, arms.share(rated)])[0]["share"]


def latest(store: Store) -> list[Trial]:
    """Each asset's latest trial, as the monitor last saw it. It scores nothing."""
    settings, found = store.settings.serve, {}
    for row in _rows(store):
        trial = _stored(store, row)
        trial = trial if row["serving"] else replace(trial, ended=True)
        drawn = row["asset"] in (assets.POLICY.name, settings.prompt_asset) and settings.trial_share != 0
        if trial.conversations or (drawn and not trial.ended):
            found[trial.asset] = trial
    return list(found.values())


def notice(store: Store, promoted: ledger.Entry) -> str:
    """What a promotion's trial will do, if it has one."""
    store = store.changed(goal=promoted.goal)
    if not running(store, promoted.asset):
        return ""
    return (
        f"For {store.settings.serve.trial_days:g} days, {share(store, promoted.id, promoted.at):.0%} of served "
        "conversations stay on what it replaces, to show whether it helps. `strop status` gives the result."
    )


def running(store: Store, asset: str) -> bool:
    now = datetime.now(UTC)
    return any(each.asset == asset and not each.ended and each.ends > now for each in latest(store))


def check(store: Store) -> dict[int, Trial]:
    """All of the goal's trials by promotion, after a new look at those that have not ended."""
    return {row["promotion"]: (_stored if row["ended"] else _look)(store, row) for row in _rows(store)}


def _look(store: Store, row: Row) -> Trial:
    """Grade what is new, weigh the two arms, and roll back a champion that is worse."""
    trial, settings = _begun(store, row), store.settings.monitor
    # Taken first, so that a last look has graded all that came before the end.
    final, scorer, problem = trial.ends <= datetime.now(UTC), None, ""
    try:
        if ids := grades.trial_responses(store, trial.promotion, row["at"]):
            scorer = _scorer(store, row)
        if scorer:
            grades.grade_responses(store, scorer, ids)
    except StropError as error:
        problem = str(error)
    seen = grades.trial_conversations(store, trial.promotion, row["at"], scorer.identity if scorer else None)
    champion, predecessor = (
        arms.Arm(
            *np.array([(r["outcome"], r["grade"]) for r in seen if r["arm"] == arm], float).reshape(-1, 2).T
        )
        for arm in ("champion", "predecessor")
    )
    # One that the user cut short keeps the wider interval, since its figures may be why they did.
    found = arms.weigh(champion, predecessor, settings.error_budget, final and row["serving"])
    trial = replace(trial, conversations=len(seen), found=found, problem=problem)
    if scorer and found and found.basis != "people":
        sound = found.basis == "both" or _independent(scorer.identity, row["selectors"])
        trial = replace(trial, scorer=scorer.identity.name, verified=sound)
    undo = trial.worse and settings.roll_back and row["serving"]
    trial = replace(trial, ended=final or undo or not row["serving"], rolled_back=undo)
    if undo:
        decisions.rollback(store, trial.asset, "monitor", trial.figures(), expected=trial.version)
    _save(store, trial)
    return trial


def _scorer(store: Store, row: Row) -> Scorer[Question, Answer] | None:
    """The user's own. A judge grades if there is none, or if one is named and theirs chose the version."""
    settings, own = store.settings, None
    if by := settings.scorer.by or row["scorer"]:
        own = own_scorer(settings.changed(scorer={"by": by}).scorer)
        if _independent(own.identity, row["selectors"]) or not settings.chat.judge_model:
            return own
    if settings.monitor.judge and settings.chat.configured:
        return judge_scorer(chat_model(settings.chat, settings.chat.judge_model))
    return own


def _save(store: Store, trial: Trial) -> None:
    """A rollback's own entry in the ledger already gives the lead."""
    with store.transaction() as connection:
        asset = ledger.lock_asset(store, connection, trial.asset)
        saved = connection.execute(
            """insert into trials (promotion, result, ended) values (%s, %s, %s) on conflict (promotion)
               do update set result = excluded.result, ended = excluded.ended where not trials.ended""",
            [trial.promotion, Jsonb(TRIAL.dump_python(trial, mode="json")), trial.ended],
        )
        if saved.rowcount and trial.ended and trial.conversations and not trial.rolled_back:
            reason = f"it {trial.finding()}: {trial.figures()}"
            ledger.record(
                connection, asset["id"], "trial", trial.version, trial.predecessor, None, "monitor", reason
            )


def _rows(store: Store) -> list[Row]:
    return store.query(TRIALS, {"goal": store.goal_id, "note": SELECTED_BY})


def _stored(store: Store, row: Row) -> Trial:
    return TRIAL.validate_python(row["result"]) if row["result"] else _begun(store, row)


def _begun(store: Store, row: Row) -> Trial:
    ends = row["at"] + timedelta(days=store.settings.serve.trial_days)
    return Trial(row["promotion"], row["asset"], row["version"], row["predecessor"], ends, bool(row["ended"]))


def _independent(scorer: Identity, selectors: list[str] | None) -> bool:
    """A version that does not say what chose it may have been chosen by anything."""
    return selectors is not None and verified(scorer, [Identity("checks", "", teachers=frozenset(selectors))])

-- Every answer that the endpoint gave. Its texts are in `prompts` and `outputs`, and it goes when they do.
create table responses (
    id text primary key,
    goal_id bigint not null,
    output_id bigint not null references outputs on delete cascade,
    conversation text not null,
    history bigint not null,  -- key of the messages and this answer, by which the next turn finds it
    model text not null,
    versions jsonb not null,  -- asset name -> the version that served it
    arms jsonb not null,  -- asset name -> {promotion, arm, share}, for each trial that it was drawn into
    sharpening text not null,
    seconds double precision not null,
    created_at timestamptz not null default now()
);
create index on responses (output_id);
create index on responses (history);
create index on responses (conversation, created_at);

-- A rater's latest word of each kind on a response. The labels made from it are in `ratings` and `pairs`.
create table feedback (
    response_id text not null references responses on delete cascade,
    rater text not null,
    kind text not null check (kind in ('rating', 'preference', 'correction')),  -- a thumb is a rating
    outcome double precision not null check (outcome between 0 and 1),
    given_at timestamptz not null default now(),
    primary key (response_id, rater, kind)
);

-- Feedback on conversations that were drawn at random between a new champion and its predecessor.
create view trial_outcomes as
select goal_id, trial.key as asset,
       (trial.value ->> 'promotion')::bigint as promotion,  -- its id in the ledger
       trial.value ->> 'arm' as arm,  -- 'champion' or 'predecessor'
       (trial.value ->> 'share')::float8 as share,  -- the chance of drawing the predecessor
       conversation, response_id, outcome, given_at
from responses join feedback on response_id = responses.id, jsonb_each(arms) as trial;

-- Each pair shown on the Compare page. Its sides and the reason for it stay here, so the page is blind.
create table ballots (
    id bigint generated always as identity primary key,
    goal_id bigint not null,
    rater text not null,
    output_a bigint not null references outputs on delete cascade,
    output_b bigint not null references outputs on delete cascade,
    reason text not null check (reason in ('random', 'flagged')),
    vote text check (vote in ('a', 'b', 'tie', 'skip'))
);
create index on ballots (output_a);
create index on ballots (output_b);
create index on ballots (goal_id, rater, id);

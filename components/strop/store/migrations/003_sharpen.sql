create table replies (
    key bigint primary key,  -- of the model's identity and the request
    prompt_key bigint not null,  -- of the user's prompt, so that deleting a prompt finds its replies
    reply text not null,  -- JSON
    created_at timestamptz not null default now()
);
create index on replies (prompt_key);

create table checks (
    prompt_id bigint primary key references prompts on delete cascade,
    checks jsonb not null
);

-- A judge's written opinion of an output.
create table reviews (
    output_id bigint primary key references outputs on delete cascade,
    text text not null
);

-- No label is ever made from these rows: a model would be learning from its own picks.
create table sharpenings (
    id bigint primary key,  -- of the prompt and all that decides the result
    prompt_id bigint not null references prompts on delete cascade,
    winner integer not null,  -- a position in candidates, where the original is 0
    selector text not null,
    reason text not null,
    tokens integer not null,
    seconds double precision not null,
    versions jsonb not null,
    created_at timestamptz not null default now()
);
create index on sharpenings (prompt_id);

create table candidates (
    sharpening_id bigint not null references sharpenings on delete cascade,
    position integer not null,
    text text not null,
    source text not null,  -- given, sample, or a template's name
    model text not null,
    score double precision,  -- null if it failed
    failure text,
    review text not null,
    tokens integer not null,
    seconds double precision not null,
    sent jsonb not null,
    primary key (sharpening_id, position)
);

-- Each candidate beside the original that it challenged.
create view sharpening_results as
select s.id, s.prompt_id, c.source as template, c.model, o.text as original, c.text as candidate,
       o.score as original_score, c.score as candidate_score, c.score - o.score as difference,
       case s.winner when c.position then 'candidate' when 0 then 'original' else 'another' end as winner,
       c.tokens, c.seconds, s.selector, s.versions, s.created_at
from sharpenings s
join candidates o on o.sharpening_id = s.id and o.position = 0
join candidates c on c.sharpening_id = s.id and c.position > 0;

-- The latest leaderboard and the latest evaluation. They hold figures, and no text.
create table sharpening_reports (
    goal_id bigint not null,
    kind text not null check (kind in ('leaderboard', 'evaluation')),
    standings jsonb not null,
    created_at timestamptz not null default now(),
    primary key (goal_id, kind)
);

-- Ids of goals, prompts, outputs and labels are hashes of their content (strop.store.key).

create table goals (
    id bigint primary key,
    name text not null
);

-- Every normalised prompt and group name ever seen, in any goal. Rows here never change.
create table splits (
    key bigint primary key,
    group_id bigint not null,
    split text not null check (split in ('train', 'validation', 'test'))
);

create table prompts (
    id bigint primary key,
    goal_id bigint not null,
    text text not null,
    messages jsonb,  -- null for a plain text
    agent text not null default '',
    group_id bigint not null,
    split text not null,
    created_at timestamptz not null default now()
);

create table outputs (
    id bigint primary key,
    prompt_id bigint not null references prompts on delete cascade,
    text text not null,
    source text not null default '',  -- the model or template that wrote it; never a feature
    elo double precision,  -- null until rated
    elo_origin text not null default 'judge',
    enabled boolean not null default true,
    created_at timestamptz not null default now()
);
create index on outputs (prompt_id);

-- `evidence` is false for a label that may train but not test, such as one asked for by uncertainty.
create table ratings (
    id bigint primary key,
    output_id bigint not null references outputs on delete cascade,
    kind text not null check (kind in ('score', 'thumb')),
    value double precision not null,  -- a thumb is 1 or 0
    origin text not null check (origin in ('people', 'checks', 'judge')),
    rater text not null,
    evidence boolean not null,
    source text not null,
    labelled_at timestamptz not null default now()
);
create index on ratings (output_id);

-- One vote a row. The outputs are in id order, so a pair has one spelling and its slots tell nothing.
create table pairs (
    id bigint primary key,
    output_a bigint not null references outputs on delete cascade,
    output_b bigint not null references outputs on delete cascade,
    preferred text not null check (preferred in ('a', 'b', 'tie')),
    origin text not null check (origin in ('people', 'checks', 'judge')),
    rater text not null,
    evidence boolean not null,
    source text not null,
    labelled_at timestamptz not null default now(),
    check (output_a <= output_b)
);
create index on pairs (output_a);
create index on pairs (output_b);

create table features (
    key bigint not null,  -- of the text
    model bigint not null,  -- of the feature source's identity
    prompt_key bigint not null,  -- of the prompt's text, so that deleting a prompt finds its vectors
    vector halfvec not null,
    primary key (key, model)
);
alter table features alter vector set storage external;

create table snapshots (
    hash text not null,
    goal_id bigint not null references goals,
    labels bytea not null,  -- Parquet: ids, targets and splits, and no text
    created_at timestamptz not null default now(),
    primary key (goal_id, hash)
);

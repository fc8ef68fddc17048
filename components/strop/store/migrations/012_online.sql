-- An always-valid test against one champion. It holds one attempt's share of the error budget while it runs.
create table running_tests (
    id bigint generated always as identity primary key,
    asset_id bigint not null references assets,
    champion integer not null,
    alpha double precision not null,
    closed boolean not null default false,
    labels integer not null default 0,
    wealth double precision not null default 1,
    held_at integer not null default 0,  -- how many labels it had when a constraint last held the challenger back
    run_id text  -- the MLflow run that has its curve
);
create unique index on running_tests (asset_id, champion) where not closed;

-- What the challenger and the champion made of a label, as log-odds, before either had learned from its group.
create table online_scores (
    id bigint generated always as identity primary key,
    test_id bigint not null references running_tests,
    first bigint not null references outputs on delete cascade,
    second bigint not null,  -- 0 for a thumb
    group_id bigint not null,
    target double precision not null,
    candidate double precision not null,
    incumbent double precision not null
);
create index on online_scores (test_id);
create index on online_scores (first);

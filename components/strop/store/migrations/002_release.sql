create table assets (
    id bigint primary key,
    goal_id bigint not null references goals,
    name text not null,
    kind text not null check (kind in ('reward', 'policy', 'text')),
    -- Champions, oldest first. A promotion pushes and a rollback pops.
    champions integer[] not null default '{}',
    champion integer generated always as (champions[cardinality(champions)]) stored,
    aliased integer,  -- the champion as last written to MLflow's alias
    deployed integer  -- the last ledger entry carried out on the user's files
);

create table files (
    sha256 text primary key,
    content bytea not null
);

create table versions (
    asset_id bigint not null references assets,
    version integer not null,
    files jsonb not null,  -- file name -> sha256
    details jsonb not null,
    run_id text not null,
    mlflow_version text not null,
    created_at timestamptz not null default now(),
    primary key (asset_id, version)
);

-- Every pass through the gate, whatever came of it.
create table attempts (
    id bigint generated always as identity primary key,
    asset_id bigint not null,
    version integer not null,
    champion integer,
    verdict jsonb not null,
    spent boolean not null,  -- whether it used part of the error budget
    created_at timestamptz not null default now(),
    foreign key (asset_id, version) references versions
);

create table proposals (
    id bigint generated always as identity primary key,
    attempt_id bigint not null unique references attempts,
    status text not null default 'pending' check (status in ('pending', 'approved', 'rejected', 'stale'))
);

create table ledger (
    id bigint generated always as identity primary key,
    at timestamptz not null default clock_timestamp(),
    asset_id bigint not null references assets,
    event text not null check (event in ('proposal', 'approval', 'rejection', 'promotion', 'rollback')),
    version integer not null,  -- for a rollback, the version taken out
    other integer,  -- the champion it was compared with, or the one a rollback restored
    proposal_id bigint references proposals,
    actor text not null,
    reason text not null,
    files jsonb not null
);

create function refuse_change() returns trigger language plpgsql as $$
begin
    raise exception '% is append-only', tg_table_name;
end $$;
create trigger append_only before update or delete or truncate on ledger execute function refuse_change();
create trigger append_only before update or delete or truncate on versions execute function refuse_change();

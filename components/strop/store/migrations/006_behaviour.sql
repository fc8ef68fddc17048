create table benchmarks (
    id bigint generated always as identity primary key,
    goal_id bigint not null references goals,
    agent text not null,
    guidance integer,  -- the champion guidance's version, if there was one
    run_id text not null,
    created_at timestamptz not null default now()
);

create table benchmark_results (
    id bigint generated always as identity primary key,
    benchmark_id bigint not null references benchmarks on delete cascade,
    prompt_key bigint not null,
    result json not null  -- not jsonb, which cannot hold a NUL that a command printed
);
create index on benchmark_results (benchmark_id);

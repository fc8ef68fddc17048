create table transcript_files (
    id bigint primary key,  -- of the goal and the path
    goal_id bigint not null references goals,
    stamp text not null,  -- sizes and times when last read
    set_aside jsonb not null
);

-- Redacted before they get here. A conversation that grows is a new row, and its old row goes.
create table transcripts (
    file_id bigint not null references transcript_files on delete cascade,
    id bigint not null,  -- of the name and the turns
    position integer not null,
    prompt_key bigint not null,  -- of the task
    content json not null,
    findings jsonb not null,  -- from the signals
    judgement jsonb,  -- null until judged
    failure jsonb,  -- as last mined; null if it went well
    read_at timestamptz not null default now(),
    primary key (file_id, id)
);
create index on transcripts (id);

create table rankers (
    goal_id bigint primary key references goals,
    content jsonb not null
);

-- Each promotion of a policy or a text, and how it did beside its predecessor. It holds no text.
create table trials (
    promotion bigint primary key,  -- its id in the ledger
    share double precision,  -- the predecessor's, fixed when it is first served
    result jsonb,
    ended boolean not null default false
);
-- A trial that is under way keeps its share, and one that is over is not opened again.
insert into trials (promotion, share, ended)
select id, 0.1, at < now() - interval '14 days' and id not in (
           select (value ->> 'promotion')::int8 from old_responses, jsonb_each(arms)
           where created_at > now() - interval '2 days')
from ledger where event = 'promotion';

drop view trial_outcomes;
delete from observations where share is not null;
alter table observations drop share;
alter table ledger drop constraint ledger_event_check,
    add check (event in ('proposal', 'approval', 'rejection', 'promotion', 'rollback', 'trial'));

-- A scorer's grade of a logged response. The score is null if it gave none.
create table grades (
    response_id text not null references responses on delete cascade,
    scorer text not null,
    score double precision,
    feedback text not null,
    primary key (response_id, scorer)
);

-- What the latest mining made of each complaint.
create table complaints (
    response_id text primary key references responses on delete cascade,
    goal_id bigint not null,
    cause integer not null,
    position integer not null,
    failure jsonb not null
);

-- Examples that got better or worse in an attempt.
create table changed_examples (
    attempt_id bigint not null references attempts,
    position integer not null,
    prompt_key bigint not null,  -- of the question
    example jsonb not null,
    conversation_id bigint references conversations on delete cascade,
    primary key (attempt_id, position)
);
create index on changed_examples (conversation_id);
create index on changed_examples (prompt_key);

-- Pairs of answers that a comparison wants a blind vote on. The smaller id is first.
create table offers (
    output_a bigint not null references outputs on delete cascade,
    output_b bigint not null references outputs on delete cascade,
    offered_at timestamptz not null default now(),
    primary key (output_a, output_b)
);
create index on offers (output_b);

-- A try reads the log only up to the time of its first run, so that a second run meets the same requests.
create table tries (id bigint primary key, began_at timestamptz not null);

-- then: strop.conversations.upgrade:from_format_1

-- One caller's exchange with the LLM. All that was said in it, or made from it, goes when this row does.
create table conversations (
    id bigint primary key,
    goal_id bigint not null,
    source text not null check (source in ('served', 'imported', 'mined')),
    import_id bigint,
    name text not null,
    end_user text not null,
    agent text not null,
    follows bigint,  -- the history that it goes on from, where several callers had that history
    doubt bigint[],  -- those callers' conversations, if they are few and all known
    history bigint,  -- of its latest response
    path integer[] not null default '{}',  -- its messages as last seen, spelled as in `responses`
    size integer not null default 0,  -- the next message's position
    started_at timestamptz not null,
    last_at timestamptz not null
);
create index on conversations (goal_id, last_at, id);
create index on conversations (end_user) where end_user <> '';
create index on conversations (follows) where follows is not null;
create index on conversations (import_id) where import_id is not null;

-- Each message once, however many requests repeat it.
create table messages (
    conversation_id bigint not null references conversations on delete cascade,
    key bigint not null,  -- of its content, and of how many like it came before
    import_id bigint,
    position integer not null,
    role text not null,
    text text not null,
    rest json,  -- tool calls, parts and any other keys
    primary key (conversation_id, position)
);

-- Chinese and Japanese have no spaces, so each of their characters is a word.
create function words(text) returns tsvector language sql immutable parallel safe
return to_tsvector('simple', case when octet_length($1) = length($1) then left($1, 100000)
                                  else regexp_replace(left($1, 100000), '[\u3040-\u9fff]', ' \& ', 'g') end);
create index messages_words on messages using gin (words(text)) with (fastupdate = off);

-- A request's opening system messages and options, as JSON packed by Zstandard. They are long and change a
-- little with each turn, so a response holds only its difference from one of these.
create table contexts (
    conversation_id bigint not null references conversations on delete cascade,
    number integer not null,
    packed bytea not null,
    primary key (conversation_id, number)
);

create temporary table old_responses on commit drop as select * from responses;
create temporary table old_feedback on commit drop as select * from feedback;
truncate responses, feedback;

-- `conversation` stays the name that a trial draws by. `output_id` is set once the response has a label.
drop index responses_output_id_idx, responses_history_idx;
alter table responses
    drop constraint responses_output_id_fkey,
    alter output_id drop not null,
    add foreign key (output_id) references outputs on delete set null,
    add conversation_id bigint not null references conversations on delete cascade,
    add import_id bigint,
    add caller bigint not null,  -- key of the source and the end user
    add tail bigint,  -- key of a long answer, by which a turn with a shortened history finds it
    add system_key bigint not null,  -- of the caller's system text
    add path integer[] not null,  -- the request's messages, then the answer: the first position and length of each run
    add context integer not null,
    add difference bytea not null,
    add protocol text not null,
    add finish text not null,
    add extra_tokens integer not null,
    add question bigint not null,
    add group_id bigint not null,
    add split text,  -- null if its question is in one group and its conversation in another
    add number bigint generated always as identity;
create index on responses (output_id) where output_id is not null;
create index on responses (history, caller, created_at);
create index on responses (tail) where tail is not null;
create index on responses (conversation_id);
create index on responses (goal_id, created_at);

alter table feedback
    drop constraint feedback_pkey,
    drop constraint feedback_kind_check,
    alter outcome drop not null,
    add check (kind in ('rating', 'score', 'preference', 'correction', 'comment')),
    add origin text not null default 'people' check (origin in ('people', 'checks', 'judge')),
    add comment text not null default '',
    add correction text not null default '',
    add primary key (response_id, rater, kind, origin);

create or replace view trial_outcomes as
select goal_id, trial.key as asset,
       (trial.value ->> 'promotion')::bigint as promotion,
       trial.value ->> 'arm' as arm,
       (trial.value ->> 'share')::float8 as share,
       conversation, response_id, outcome, given_at
from responses join feedback on response_id = responses.id, jsonb_each(arms) as trial
where origin = 'people' and outcome is not null;

-- A logged request becomes a prompt only when something is labelled or made on it.
alter table prompts
    add conversation_id bigint references conversations on delete cascade,
    add question bigint,
    add logged boolean not null default false;  -- served in format 1, so shared by all who asked it
create index on prompts (conversation_id) where conversation_id is not null;
-- Set on an answer that was copied from another conversation, to make a pair.
alter table outputs add response_id text references responses on delete cascade;
create index on outputs (response_id) where response_id is not null;
create index on features (prompt_key);

-- A key may be here twice, so that no writer waits for another. Its first row counts.
alter table splits drop constraint splits_pkey, add number bigint generated always as identity, add writer xid8;
alter table splits alter writer set default pg_current_xact_id();
create index on splits (key);
create index on splits (writer);

-- Which questions each conversation asked. It holds keys, and no text.
create table askings (
    conversation bigint not null,
    question bigint not null,
    subject bigint not null,  -- the prompt's id or, for logged responses, the conversation's
    group_id bigint not null
);
create index on askings (conversation);
create index on askings (question, conversation);

-- Keys of what was deleted, so that it is not read in again, nor taken for another caller's.
create table forgotten (key bigint primary key);

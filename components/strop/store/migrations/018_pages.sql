-- Each name that has signed in, under its folded spelling, so that "ann" and "Ann" are one person.
create table people (folded text primary key, name text not null);
insert into people select distinct on (lower(rater)) lower(rater), rater from ballots order by lower(rater), id;

-- Browsers that are signed in. Both secrets are kept as hashes.
create table sign_ins (
    cookie text primary key,
    pen text not null,
    name text not null,
    at timestamptz not null default now()
);

-- For a reviewer's word: whether the answer was drawn at random and shown blind, or was picked.
alter table feedback add review text not null default '' check (review in ('', 'drawn', 'picked'));

-- A ballot now shows a pair, or one logged response.
alter table ballots
    alter output_a drop not null,
    alter output_b drop not null,
    add response_id text references responses on delete cascade,
    add question bigint,  -- the response's
    add evidence boolean not null default false,
    add shown_at timestamptz not null default '2000-01-01',
    add voted_at timestamptz,
    drop constraint ballots_reason_check,
    add check (reason in ('offered', 'random', 'flagged', 'second')),
    drop constraint ballots_vote_check,
    add check (vote in ('a', 'b', 'tie', 'good', 'bad', 'skip')),
    add check ((response_id is null) = (output_a is not null and output_b is not null));
update ballots set evidence = reason = 'random';
create index on ballots (response_id) where response_id is not null;
create index on outputs (created_at);

-- For the search and its filters.
create index on feedback using gin (words(comment)) where comment <> '';
create index on feedback (origin, outcome);
create index on grades (score);
create index on responses using gin (versions jsonb_path_ops) where versions <> '{}';
create index on responses (conversation_id) where sharpening = 'improved';
create index on conversations (name) where name <> '';

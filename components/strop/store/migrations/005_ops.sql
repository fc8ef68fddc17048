-- What the monitor saw of a champion and its predecessor after a promotion. A group is entered once and
-- never revised, which is what keeps the test valid at every look. It holds no text.
create table observations (
    id bigint generated always as identity,
    promotion bigint not null,  -- its id in the ledger
    group_key bigint not null,
    champion double precision check (champion between 0 and 1),
    predecessor double precision check (predecessor between 0 and 1),
    share double precision,  -- when only one of the two served the group: the chance of the predecessor
    primary key (promotion, group_key)
);

-- When each schedule last finished, or else when it was first expected, and what it found wrong.
create table schedules (
    name text primary key,
    since timestamptz not null default now(),
    finished boolean not null default false,
    problems jsonb not null default '{}'  -- goal -> messages
);

-- Ledger entries that were sent to the webhook, or are waiting for another try.
create table announcements (
    entry bigint primary key,
    tried_at timestamptz not null default now(),
    sent boolean not null default false
);

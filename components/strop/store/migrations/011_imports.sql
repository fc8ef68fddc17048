-- One `strop import`. Its row stays once it is taken back, so that its number is not given again.
create table imports (
    id bigint primary key,
    goal_id bigint not null,
    sources text[] not null,
    scales jsonb not null default '{}',  -- by origin, the worst and the best that its stored scores can be
    imported_at timestamptz not null default now(),
    undone boolean not null default false
);

-- An import's transaction sets `strop.import`, so whatever it writes is marked, through whichever code.
create function running_import() returns bigint language sql stable
return nullif(current_setting('strop.import', true), '')::bigint;

alter table prompts add import_id bigint default running_import();
alter table outputs add import_id bigint default running_import();
alter table ratings add import_id bigint default running_import();
alter table pairs add import_id bigint default running_import();
alter table checks add import_id bigint default running_import();
alter table feedback add import_id bigint default running_import();

-- What a file held that was stored already, and every vote of a named rater's. It has keys, and no text.
create table held (
    import_id bigint not null,
    id bigint not null,  -- of an output or a vote, or the hash of a response's
    value double precision,
    file bigint,  -- key of the path
    digest bigint,  -- key of the contents
    given_at timestamptz
);
create index on held (id);

-- Rows as they were before an import changed them. The references delete one with what it is about.
create table overwritten (
    number bigint generated always as identity primary key,
    source text not null,  -- the table
    earlier jsonb not null,
    prompt_id bigint references prompts on delete cascade,
    output_id bigint references outputs on delete cascade,
    response_id text references responses on delete cascade
);
create index on overwritten (prompt_id);
create index on overwritten (output_id);
create index on overwritten (response_id);

create function keep_overwritten() returns trigger language plpgsql as $$
declare
    earlier jsonb := to_jsonb(old) - 'text';
begin
    new.import_id := strop.running_import();
    if new.import_id is not null and new.import_id is distinct from old.import_id then
        insert into strop.overwritten (source, earlier, prompt_id, output_id, response_id)
        values (tg_table_name, earlier, (earlier ->> 'prompt_id')::bigint,
                coalesce(earlier ->> 'output_id', earlier ->> 'output_a')::bigint, earlier ->> 'response_id');
    end if;
    return new;
end $$;

-- An update that names another import is an undo's own.
create trigger overwritten before update of elo, enabled on outputs for each row
    when (old.import_id is not distinct from new.import_id) execute function keep_overwritten();
create trigger overwritten before update of value on ratings for each row
    when (old.import_id is not distinct from new.import_id) execute function keep_overwritten();
create trigger overwritten before update of preferred on pairs for each row
    when (old.import_id is not distinct from new.import_id) execute function keep_overwritten();
create trigger overwritten before update of checks on checks for each row
    when (old.import_id is not distinct from new.import_id) execute function keep_overwritten();
create trigger overwritten before update of outcome, comment on feedback for each row
    when (old.import_id is not distinct from new.import_id) execute function keep_overwritten();

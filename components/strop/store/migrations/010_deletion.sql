-- then: strop.mining.archive:from_format_1

-- A transcript's turns are now a conversation's messages, and `content` holds the rest of it.
alter table transcripts
    drop prompt_key,
    add conversation_id bigint references conversations on delete cascade,
    add path integer[];  -- its messages, spelled as in `responses`
create index on transcripts (conversation_id);

-- Where mining has written, so that a deletion can reach its reports and drafts.
create table report_folders (path text primary key);

-- One prompt's answer was set beside another prompt, whose vectors are therefore made from both.
create table loans (
    lender bigint not null,  -- key of the prompt's text, or 0 if that was not recorded
    borrower bigint not null,
    primary key (lender, borrower)
);
insert into loans select distinct 0, prompt_key from features;

create index on benchmark_results (prompt_key);

-- A deletion may take a quotation out of a text. Nothing else changes a version.
drop trigger append_only on versions;
create trigger append_only before delete or truncate on versions execute function refuse_change();
create trigger unchanged before update on versions
    when (current_setting('strop.unquoting', true) is distinct from 'on') execute function refuse_change();

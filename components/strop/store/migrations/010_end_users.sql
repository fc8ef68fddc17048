-- Whose prompt it is, where a file names the end user of a row that is not kept as a conversation.
alter table prompts add end_user text not null default '';
create index on prompts (end_user) where end_user <> '';

create table replies (
    key bigint primary key,  -- of the model's identity and the request
    prompt_key bigint not null,  -- of the user's prompt, so that deleting a prompt finds its replies
    reply text not null,  -- JSON
    created_at timestamptz not null default now()
);
create index on replies (prompt_key);

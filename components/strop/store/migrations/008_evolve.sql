-- Each text champion's version in MLflow's prompt registry, and which of them has the alias.
create table prompt_versions (
    asset_id bigint not null,
    version integer not null,
    prompt_version integer not null,
    aliased boolean not null default false,
    primary key (asset_id, version),
    foreign key (asset_id, version) references versions
);

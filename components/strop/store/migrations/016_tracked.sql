-- What tells this home from another on a Prefect or MLflow server that they share.
create table home (id text primary key);
insert into home values (left(gen_random_uuid()::text, 8));

-- Where each version now is in MLflow, and what was last written there about it.
create table tracked (
    asset_id bigint not null,
    version integer not null,
    run_id text not null,
    mlflow_version text not null,
    attempt bigint,
    status text,
    primary key (asset_id, version),
    foreign key (asset_id, version) references versions
);

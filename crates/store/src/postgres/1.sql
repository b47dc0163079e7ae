create table keyfold_home (
    only_row boolean primary key default true check (only_row),
    version integer not null,
    id text not null,
    key_id text
);
insert into keyfold_home (version, id) values (0, replace(gen_random_uuid()::text, '-', ''));

-- What belongs to no profile is under `_home`, which no profile can be called.
create table keyfold_profiles (name text collate "C" primary key);
insert into keyfold_profiles values ('_home');

create table keyfold_items (
    profile text collate "C" not null references keyfold_profiles on delete cascade,
    path text collate "C" not null,
    content bytea not null,
    is_executable boolean not null default false,
    expires_at timestamptz,
    primary key (profile, path)
);
alter table keyfold_items alter content set storage external;
create index keyfold_items_pending on keyfold_items (profile) where path like 'pending/%';
create index keyfold_items_notes on keyfold_items (expires_at) where expires_at is not null;

-- One row has the lines that one process wrote for one profile in about a second.
create table keyfold_audit (
    id bigint generated always as identity primary key,
    profile text collate "C" not null,
    batch text collate "C" not null,
    received_at timestamptz not null default now(),
    lines text not null,
    unique (batch, profile)
);
create index keyfold_audit_profile on keyfold_audit (profile, id);
do $$ begin
    alter table keyfold_audit alter lines set compression lz4;
exception when feature_not_supported then null;
end $$;

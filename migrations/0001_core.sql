-- Teams, nodes and their work, topologies, connections and built-in streams.
-- Times are milliseconds since 1970 UTC. Documents are `json`, which keeps the order of their keys.

-- The database's clock is the one that all nodes share.
create function now_ms() returns bigint language sql volatile
    as 'select (extract(epoch from clock_timestamp()) * 1000)::bigint';

create table projects (
    name text primary key,
    description text not null default '',
    labels text[] not null default '{}'
);
insert into projects (name) values ('default');

create table users (
    name text primary key,
    password_hash text not null,
    admin boolean not null,
    created_at bigint not null default now_ms()
);

create table members (
    project text not null references projects on delete cascade,
    user_name text not null references users on delete cascade,
    role text not null,
    primary key (user_name, project)
);

-- A signed token counts only while its row is here. A session has no label; an API token has one.
create table credentials (
    id bigint generated always as identity primary key,
    user_name text not null references users on delete cascade,
    label text,
    created_at bigint not null default now_ms(),
    expires_at bigint
);

create table audit_log (
    id bigint generated always as identity primary key,
    at bigint not null default now_ms(),
    user_name text not null,
    action text not null,
    project text,
    target text not null,
    detail text not null
);

create table nodes (
    id text primary key,
    name text not null,
    -- Equal on nodes that share their checkpoint storage and their secret key.
    fingerprint text not null,
    labels text[] not null,
    slots integer,
    draining boolean not null default false,
    started_at bigint not null default now_ms(),
    seen_at bigint not null default now_ms()
);

create sequence work_clock;

-- What should run somewhere. `node` holds the lease, and every new claim takes a higher epoch.
create table work (
    kind text not null,
    name text not null,
    project text,
    slots integer not null,
    revision bigint not null default nextval('work_clock'),
    node text,
    epoch bigint not null default 0,
    primary key (kind, name),
    -- As part of a key, the epoch cannot change while a fenced transaction has the row locked.
    unique (kind, name, epoch)
);

-- Messages between nodes, which may be too long for a notification.
create unlogged table relayed (
    id bigint generated always as identity primary key,
    at bigint not null default now_ms(),
    body text not null
);

create table connections (
    name text primary key,
    project text not null references projects,
    sealed bytea not null
);

create table topologies (
    name text primary key,
    -- Names its checkpoint folder and its Kafka writer, so that a namesake inherits neither.
    uid text not null default gen_random_uuid(),
    project text not null references projects,
    version integer not null,
    -- What is wanted. Every action counts `generation` up.
    wanted text not null default 'stopped',
    deployment json,
    generation bigint not null default 0,
    -- What is so, as told under the lease `reported_epoch` after seeing `reported_generation`.
    status text not null default 'stopped',
    error text,
    since bigint not null default now_ms(),
    restarts bigint not null default 0,
    reported_epoch bigint not null default 0,
    reported_generation bigint not null default 0,
    -- Counts starts. Only the newest run may commit.
    run bigint not null default 0,
    -- The highest watermark ever committed: windows below it have been reported whole.
    high_watermark bigint
);

create table topology_versions (
    topology text not null references topologies on delete cascade,
    version integer not null,
    text text not null,
    document json not null,
    author text not null,
    created_at bigint not null default now_ms(),
    primary key (topology, version)
);

create table topology_failures (
    id bigint generated always as identity primary key,
    topology text not null references topologies on delete cascade,
    at bigint not null default now_ms(),
    message text not null
);
create index on topology_failures (topology, id);

-- The newest row of a topology is what it resumes from. The others are history.
create table checkpoints (
    topology text not null references topologies on delete cascade,
    sequence bigint not null,
    committed_at bigint not null default now_ms(),
    body json not null,
    -- Whether its results for Kafka are known to be there.
    published boolean not null default false,
    primary key (topology, sequence)
);

create table dead_letters (
    id bigint generated always as identity primary key,
    owner text not null,
    at bigint not null default now_ms(),
    reason text not null,
    node text not null,
    message text not null,
    partition integer,
    "offset" bigint,
    record text not null
);
create index on dead_letters (owner, reason, id);

create table dead_letter_counts (
    owner text not null,
    node text not null,
    reason text not null,
    count bigint not null,
    primary key (owner, node, reason)
);

create table streams (
    id bigint generated always as identity primary key,
    name text not null unique,
    project text not null references projects,
    retention bigint not null,
    max_bytes bigint not null
);

create table stream_partitions (
    stream bigint not null references streams on delete cascade,
    partition integer not null,
    first_offset bigint not null default 0,
    next_offset bigint not null default 0,
    bytes bigint not null default 0,
    -- Arrival never runs backwards in a partition, and `lost_until` is that of the newest expired record.
    last_arrival bigint not null default 0,
    lost_until bigint,
    primary key (stream, partition)
) with (fillfactor = 20);

create table stream_chunks (
    stream bigint not null references streams on delete cascade,
    partition integer not null,
    first_offset bigint not null,
    next_offset bigint not null,
    arrival bigint not null,
    -- Before compression.
    size integer not null,
    data bytea not null,
    primary key (stream, partition, next_offset)
);
-- Chunks are compressed already.
alter table stream_chunks alter data set storage external;
create index on stream_chunks (stream, partition, arrival, next_offset);

-- The next offset that each reader needs from each partition. Retention never passes it.
create table stream_readers (
    reader text not null,
    stream bigint not null references streams on delete cascade,
    offsets bigint[] not null,
    primary key (reader, stream)
) with (fillfactor = 20);

-- Sink mappings, how far each has come, and the records that their stores refused.

create sequence delivery_clock;

create table mappings (
    name text primary key,
    -- Names it in the stores that it writes to, so that a namesake inherits nothing there.
    uid text not null default left(replace(gen_random_uuid()::text, '-', ''), 12),
    project text not null references projects,
    document json not null,
    paused boolean not null default false,
    -- Every change takes a new revision, and the holder reports the one that it has applied.
    revision bigint not null default nextval('delivery_clock'),
    -- Every rewind begins a new round at `start`. Work of an earlier round can commit nothing.
    round bigint not null default 0,
    start json not null default '"Earliest"',
    -- Grows when records that a store has taken are to be written again.
    generation bigint not null default 0,
    -- The stream that the positions are in, which a namesake of it is not.
    stream_identity text not null default '',
    -- The stream's columns as its records have shown them, where no topology tells.
    inferred json,
    applied bigint not null default 0,
    report json,
    -- As part of a key, the round cannot change while a transaction has the row locked.
    unique (name, round)
) with (fillfactor = 50);

create table mapping_partitions (
    mapping text not null references mappings on delete cascade,
    partition integer not null,
    -- Null after a rewind, until the holder has found the offset of `start`.
    next_offset bigint,
    delivered bigint not null default 0,
    refused bigint not null default 0,
    primary key (mapping, partition)
) with (fillfactor = 20);

create table mapping_dead_letters (
    id bigint generated always as identity primary key,
    mapping text not null references mappings on delete cascade,
    partition integer not null,
    "offset" bigint not null,
    at bigint not null default now_ms(),
    message text not null,
    key bytea,
    value bytea,
    -- Whether the record was too long to keep whole.
    cut boolean not null,
    -- A hash of its key. Once a later record has the same, a retry must not write this one.
    identity bigint,
    superseded boolean not null,
    -- Set while it waits for a retry.
    ticket bigint,
    unique (mapping, partition, "offset")
);
create index on mapping_dead_letters (mapping, id);

-- Under `latest_by`, the highest value that has been written for each key, by the key's hash.
create table mapping_versions (
    mapping text not null references mappings on delete cascade,
    key bytea not null,
    version bigint not null,
    primary key (mapping, key)
);

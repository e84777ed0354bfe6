-- Each machine's newest sample, for the other nodes. It is rewritten every second and worth nothing after a crash.
create unlogged table latest_samples (
    node text primary key,
    seen_at bigint not null,
    body bytea not null
);

-- A block holds all series of one subject, such as `topology/NAME`, for a stretch of time. Its first byte is its format.
create table metric_blocks (
    subject text not null,
    step bigint not null,
    start bigint not null,
    body bytea not null,
    primary key (subject, step, start)
);
create index on metric_blocks (step, start);

create table reconciliations (
    name text primary key,
    project text not null references projects,
    document json not null,
    next_run_at timestamptz
);

create table checks (
    id bigint generated always as identity primary key,
    reconciliation text not null references reconciliations on delete cascade,
    -- The run without its rows and series, which lists do not need.
    summary json not null,
    outcome json not null,
    replay bigint,
    -- Set while a run has yet to follow the replay.
    awaits_replay boolean not null default false,
    -- A scheduled run that is tried again gives its place to the next attempt.
    provisional boolean not null
);
create index on checks (reconciliation, id);
create index on checks (replay) where awaits_replay;

create table replays (
    id bigint generated always as identity primary key,
    topology text not null references topologies on delete cascade,
    version integer not null,
    "from" timestamptz not null,
    "to" timestamptz not null,
    delete_missing boolean not null,
    rate bigint,
    output text,
    status text not null default 'queued',
    read bigint not null default 0,
    total bigint not null default 0,
    written bigint not null default 0,
    deleted bigint not null default 0,
    error text,
    created_by text not null,
    created_at timestamptz not null default now(),
    finished_at timestamptz
);
create index on replays (topology, id);

create table alerts (
    id bigint generated always as identity primary key,
    project text,
    kind text not null,
    subject_type text not null,
    subject text not null,
    rule text,
    severity text not null,
    message text not null,
    -- For a mismatch: the times that differ. A run that matches over all of them resolves it.
    span int8range,
    auto_repaired boolean not null default false,
    -- What the channels know: nothing, `firing` or `resolved`.
    told text,
    fired_at timestamptz not null default now(),
    acknowledged_by text,
    acknowledged_at timestamptz,
    resolved_at timestamptz
);
create index on alerts (subject) where resolved_at is null;
create index on alerts (id) where told is distinct from 'resolved';

create table alert_rules (
    name text primary key,
    project text not null references projects,
    document json not null
);

create table silences (
    id bigint generated always as identity primary key,
    project text references projects on delete cascade,
    kind text,
    subject text,
    since timestamptz not null default now(),
    until timestamptz not null,
    comment text not null,
    created_by text not null
);

create table channels (
    name text primary key,
    sealed bytea not null,
    error text
);

-- What waits to be sent. A channel's messages go in order.
create table notifications (
    id bigint generated always as identity primary key,
    channel text not null references channels on delete cascade,
    alert json not null,
    attempts integer not null default 0,
    due_at timestamptz not null default now()
);
create index on notifications (channel, id);

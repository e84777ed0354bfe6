# New against returning users for each day, with a Redis of known customers.
name: new-users
timezone: Asia/Shanghai
nodes:
  - id: views
    type: source
    stream: page-views
    fields:
      ts: {type: timestamp, format: epoch_ms}
      user_id: int
    event_time: ts
    lag: 1m
  # Redis knows the customers from before this topology began: HSET customer:42 known_since 2024-05-01
  - id: customers
    type: lookup
    input: views
    connection: customers
    pattern: "customer:{user_id}"
    key: [user_id]
    fields: {known_since: date}
  - {id: seen, type: first_seen, input: customers, key: [user_id], date_as: first_date}
  - id: per_day
    type: window
    input: seen
    length: 1d
    emit_every: 1s
    allowed_lateness: 1h
    aggregates:
      new_users: count(distinct user_id) filter (where coalesce(known_since, first_date) = event_date)
      returning_users: count(distinct user_id) filter (where coalesce(known_since, first_date) <> event_date)
  - {id: users, type: output, input: per_day, stream: users-per-day}

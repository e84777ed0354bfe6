# Flags addresses that ask for many pages within a minute.
name: demo-crawlers
nodes:
  - id: access
    type: source
    stream: demo-access
    fields:
      ts: {type: timestamp, format: epoch_ms}
      ip: string
      path: string
      status: int
    event_time: ts
    lag: 2s
  - id: per_ip
    type: window
    input: access
    key: [ip]
    length: 60s
    slide: 10s
    aggregates:
      hits: count(*)
      pages: count(distinct path)
      not_found: count(*) filter (where status = 404)
  - {id: busy, type: filter, input: per_ip, where: hits > 100 and pages > 50}
  - {id: suspects, type: output, input: busy, stream: demo-suspects}

# Requests from addresses that were on a blacklist at that moment, while the list keeps changing.
name: blacklist
timezone: Asia/Shanghai
nodes:
  - {id: requests, type: source, stream: access-log, format: access_log, event_time: time, lag: 1m}
  # The newest record of each address stands, and `blocked: false` lifts a ban.
  - id: bans
    type: source
    stream: bans
    changes: upsert
    key: [ip]
    fields: {ip: string, blocked: bool, reason: string, since: timestamp}
    event_time: since
    lag: 1m
  - {id: judged, type: join, input: [requests, bans], kind: as_of, on: requests.ip = bans.ip}
  - {id: banned, type: filter, input: judged, where: blocked}
  - id: per_address
    type: aggregate
    input: banned
    key: [ip, reason]
    keep_for: 7d
    aggregates: {requests: count(*), last: max(time)}
  - {id: offenders, type: output, input: per_address, stream: offenders}

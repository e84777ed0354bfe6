# Addresses that make over 40 requests in a minute, checked every ten seconds.
name: crawlers
timezone: Asia/Shanghai
nodes:
  - id: access
    type: source
    stream: access-log
    format: access_log
    event_time: time
    # A server logs a request when it ends, so slow ones come out of order.
    lag: 1m
  - id: per_ip
    type: window
    input: access
    key: [ip]
    length: 60s
    slide: 10s
    aggregates:
      hits: count(*)
      pages: count(distinct path)
      errors: count(*) filter (where status >= 400)
  - {id: busy, type: filter, input: per_ip, where: hits > 40}
  - {id: suspects, type: output, input: busy, stream: crawler-suspects}

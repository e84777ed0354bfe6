# Revenue per city every five minutes, from orders that are sometimes sent twice.
name: revenue-per-city
timezone: Asia/Shanghai
nodes:
  - id: orders
    type: source
    stream: orders
    fields:
      order_id: string
      ts: {type: timestamp, format: epoch_ms}
      city: string
      amount: decimal(12,2)
    event_time: ts
    lag: 1m
  - {id: once, type: dedup, input: orders, key: [order_id], within: 10m}
  - id: per_city
    type: window
    input: once
    key: [city]
    length: 5m
    # The open window shows at once, and yesterday's figures are corrected until six.
    emit_every: 1s
    allowed_lateness: {until: "06:00"}
    aggregates:
      orders: count(*)
      revenue: sum(amount)
  - {id: revenue, type: output, input: per_city, stream: revenue-5m}

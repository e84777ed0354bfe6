# Revenue per city every five minutes, from orders that are sometimes sent twice.
name: demo-revenue
nodes:
  - id: orders
    type: source
    stream: demo-orders
    fields:
      ts: {type: timestamp, format: epoch_ms}
      order_id: int
      city: string
      amount: decimal(12,2)
    event_time: ts
    lag: 5s
  - {id: once, type: dedup, input: orders, key: [order_id], within: 1h}
  - id: per_city
    type: window
    input: once
    key: [city]
    length: 5m
    emit_every: 1s
    aggregates: {orders: count(*), revenue: sum(amount)}
  - {id: totals, type: output, input: per_city, stream: demo-revenue}

# Orders that are not paid within 15 minutes, reported on time even when the stream is quiet.
name: unpaid-orders
timezone: Asia/Shanghai
nodes:
  - id: events
    type: source
    stream: order-events
    fields: {ts: timestamp, order_id: int, kind: string, amount: "decimal(12,2)"}
    event_time: ts
    lag: 1m
    when_idle: follow_clock
  - id: overdue
    type: pattern
    input: events
    key: [order_id]
    within: 15m
    steps:
      placed: {where: kind = 'placed'}
      settled: {where: "kind in ('paid', 'cancelled')", absent: true}
    measures: {placed_at: placed.ts, amount: placed.amount}
  - {id: unpaid, type: output, input: overdue, stream: unpaid-orders}

# Sessions with a gap of 30 minutes, and each day's funnel from view to cart to payment.
name: sessions-funnel
timezone: Asia/Shanghai
nodes:
  - id: clicks
    type: source
    stream: clicks
    fields: {ts: timestamp, user_id: int, action: string}
    event_time: ts
    lag: 1m
  - id: visits
    type: window
    input: clicks
    key: [user_id]
    gap: 30m
    aggregates:
      clicks: count(*)
      viewed: min(ts) filter (where action = 'view')
      carted: min(ts) filter (where action = 'cart')
      paid: max(ts) filter (where action = 'pay')
  - {id: dated, type: map, input: visits, set: {day: cast(window_start as date)}}
  - id: steps
    type: aggregate
    input: dated
    key: [day]
    keep_for: 7d
    aggregates:
      sessions: count(*)
      viewed: count(viewed)
      carted: count(*) filter (where viewed <= carted)
      paid: count(*) filter (where viewed <= carted and carted <= paid)
  - {id: sessions, type: output, input: visits, stream: sessions}
  - {id: funnel, type: output, input: steps, stream: funnel}

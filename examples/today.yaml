# Today's visitors and top ten items, refreshed each second.
name: today
timezone: Asia/Shanghai
nodes:
  - id: views
    type: source
    stream: page-views
    fields:
      ts: {type: timestamp, format: epoch_ms}
      user_id: int
      item: string
    event_time: ts
    lag: 1m
  - id: totals
    type: window
    input: views
    length: 1d
    emit_every: 1s
    allowed_lateness: 1h
    aggregates:
      views: count(*)
      visitors: count(distinct user_id)
  - {id: visitors, type: output, input: totals, stream: visitors-today}
  - {id: item_views, type: filter, input: views, where: item is not null}
  - id: per_item
    type: window
    input: item_views
    key: [item]
    length: 1d
    emit_every: 1s
    allowed_lateness: 1h
    aggregates:
      views: count(*)
  - {id: best, type: top_n, input: per_item, by: views, n: 10}
  - {id: top_items, type: output, input: best, stream: top-items-today}

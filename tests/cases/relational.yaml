- name: a-left-join-node-follows-a-shop-that-moves
  nodes:
    - &orders {id: orders, type: source, stream: orders, fields: {id: int, shop: int, amount: int, ts: {type: timestamp, format: epoch_s}}, event_time: ts}
    - &shops {id: shops, type: source, stream: shops, changes: upsert, key: [id], fields: {id: int, city: string}}
    - {id: q, type: join, input: [orders, shops], kind: left, on: orders.shop = shops.id}
    - {id: kept, type: map, input: q, keep: [id, shops_id, city]}
    - {id: out, type: output, input: kept, stream: results}
  inputs: &shop
    orders:
      - |
        {"id":1,"shop":1,"amount":10,"ts":10}
        {"id":3,"shop":2,"amount":30,"ts":30}
        {"id":5,"shop":null,"amount":50,"ts":50}
      - |
        {"id":2,"shop":1,"amount":20,"ts":20}
        {"id":4,"shop":1,"amount":20,"ts":40}
        {"id":6,"shop":9,"amount":5,"ts":60}
    shops:
      - |
        {"id":1,"city":"北京"}
        {"id":2,"city":"上海"}
        {"id":1,"city":"上海"}
  expect: {out: [[id, shops_id, city], [1, 1, 上海], [2, 1, 上海], [3, 2, 上海], [4, 1, 上海], [5, null, null], [6, null, null]]}

- name: an-aggregate-node-after-a-join-node
  nodes:
    - *orders
    - *shops
    - {id: placed, type: join, input: [orders, shops], on: orders.shop = shops.id}
    - {id: q, type: aggregate, input: placed, key: city, aggregates: {gmv: sum(amount), shops: count(distinct shop), best: "arg_max(id, amount)"}}
    - &out {id: out, type: output, input: q, stream: results}
  inputs: *shop
  expect: {out: [[city, gmv, shops, best], [上海, 80, 2, 3]]}

- name: an-anti-join-node-and-a-semi-one
  nodes:
    - *orders
    - *shops
    - {id: lost, type: join, input: [orders, shops], kind: anti, on: orders.shop = shops.id}
    - {id: q, type: map, input: lost, keep: [id]}
    - *out
    - {id: busy, type: join, input: [shops, orders], kind: semi, on: orders.shop = shops.id and amount > 25}
    - {id: semi, type: output, input: busy, stream: busy}
  inputs: *shop
  expect: {out: [[id], [5], [6]], semi: [[id, city], [2, 上海]]}

- name: a-rank-node-breaks-ties-by-time-or-keeps-them
  nodes:
    - *orders
    - {id: best, type: rank, input: orders, key: shop, order_by: amount desc, n: 1, as: place}
    - {id: q, type: map, input: best, keep: [id, place]}
    - *out
    - {id: tied, type: rank, input: orders, key: shop, order_by: amount desc, n: 1, ties: true}
    - {id: ids, type: map, input: tied, keep: [id]}
    - {id: ties, type: output, input: ids, stream: ties}
  inputs: *shop
  expect: {out: [[id, place], [3, 1], [4, 1], [5, 1], [6, 1]], ties: [[id], [2], [3], [4], [5], [6]]}

- name: under-an-outputs-own-key-the-later-row-stands-and-the-other-returns
  nodes:
    - {id: in, type: source, stream: binlog, changes: debezium, key: [id], fields: {id: int, name: string}}
    - {id: out, type: output, input: in, stream: results, key: name}
  partitions:
    - |
      {"op":"c","after":{"id":1,"name":"a"}}
      {"op":"c","after":{"id":2,"name":"a"}}
      {"op":"c","after":{"id":3,"name":"b"}}
      {"op":"c","after":{"id":4,"name":"b"}}
      {"op":"d","before":{"id":4}}
  expect: {out: [[id, name], [2, a], [3, b]]}

- name: an-unnest-node-numbers-elements-and-keeps-empty-rows
  nodes:
    - {id: in, type: source, stream: events, fields: {id: int, tags: "array<string>"}}
    - {id: each, type: unnest, input: in, of: tags, as: tag, position_as: place, keep_empty: true}
    - {id: q, type: map, input: each, keep: [id, tag, place]}
    - *out
  partitions: ["{\"id\":1,\"tags\":[\"x\",null,\"x\"]}\n{\"id\":2,\"tags\":[]}\n{\"id\":3}\n"]
  expect: {out: [[id, tag, place], [1, x, 1], [1, null, 2], [1, x, 3], [2, null, null], [3, null, null]]}

- name: a-pattern-node-passes-over-other-rows
  nodes:
    - &events {id: in, type: source, stream: events, fields: {user: string, what: string, ts: {type: timestamp, format: epoch_s}}, event_time: ts}
    - id: q
      type: pattern
      input: in
      key: user
      within: 1m
      steps: {failed: {where: what = 'fail', times: 2+}, entered: {where: what = 'ok'}}
      measures: {failures: count(failed.what), ts: entered.ts}
    - *out
  partitions:
    - |
      {"user":"a","what":"fail","ts":1}
      {"user":"b","what":"fail","ts":2}
      {"user":"a","what":"view","ts":4}
      {"user":"a","what":"fail","ts":5}
      {"user":"b","what":"ok","ts":6}
      {"user":"c","what":"fail","ts":10}
      {"user":"c","what":"fail","ts":11}
      {"user":"c","what":"ok","ts":70}
    - |
      {"user":"a","what":"fail","ts":3}
      {"user":"a","what":"ok","ts":7}
  expect: {out: [[user, failures, ts], [a, 3, 7]]}

- name: a-pattern-node-finds-what-did-not-follow
  nodes:
    - *events
    - id: q
      type: pattern
      input: in
      key: user
      within: 15s
      steps: {placed: {where: what = 'order'}, paid: {where: what = 'pay', absent: true}}
      measures: {ts: placed.ts}
    - *out
  partitions:
    - |
      {"user":"a","what":"order","ts":1}
      {"user":"b","what":"order","ts":2}
      {"user":"c","what":"order","ts":3}
      {"user":"a","what":"pay","ts":15}
      {"user":"b","what":"pay","ts":17}
  expect: {out: [[user, ts], [b, 2], [c, 3]]}

- name: a-scalar-subquery-may-find-one-of-many-rows
  nodes:
    - *orders
    - *shops
    - {id: q, type: sql, query: "select id, (select o.id from orders o where o.shop = s.id) as only from shops s where id = 2"}
    - *out
  inputs: *shop
  expect: {out: [[id, only], [2, 3]]}

- name: two-equal-columns-are-rolled-up-apart
  nodes: [*shops, {id: q, type: sql, query: "select a, b, count(*) as n from (select city as a, city as b from shops) t group by rollup (a, b)"}, *out]
  inputs: *shop
  expect: {out: [[a, b, n], [上海, 上海, 2], [上海, null, 2], [null, null, 2]]}

- name: pairs-and-conditions-are-counted
  nodes: [*orders, {id: q, type: sql, query: "select count(distinct shop, amount) as pairs, count_if(amount > 10) as large, any_value(shop) as shop from orders"}, *out]
  inputs: *shop
  expect: {out: [[pairs, large, shop], [4, 4, 1]]}

- name: an-estimate-cannot-take-rows-back
  nodes: [*shops, {id: q, type: sql, query: "select approx_count_distinct(city) as n from shops"}, *out]
  inputs: *shop
  refused_naming: [q, approx_count_distinct, distinct]

- name: a-problem-in-a-query-has-its-place
  nodes: [*shops, {id: q, type: sql, query: "select id,\n  cty from shops"}, *out]
  inputs: *shop
  refused_naming: ["line 2, column 3", cty, city]

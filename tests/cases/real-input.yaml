- name: a-zone-name-in-a-time-counts
  timezone: Asia/Shanghai
  nodes:
    - {id: in, type: source, stream: events, fields: {t: {type: timestamp, format: '%a %b %d %H:%M:%S %Z %Y'}}}
    - {id: out, type: output, input: in, stream: results}
  partitions: ["{\"t\":\"Tue Mar 05 08:09:10 UTC 2024\"}\n{\"t\":\"Tue Mar 05 08:09:10 GMT 2024\"}\n"]
  expect: {out: [[t], ['2024-03-05T08:09:10Z'], ['2024-03-05T08:09:10Z']]}

- name: a-closing-z-in-a-pattern-means-utc
  timezone: Asia/Shanghai
  nodes:
    - {id: in, type: source, stream: events, fields: {t: {type: timestamp, format: '%Y-%m-%dT%H:%M:%SZ'}}}
    - {id: out, type: output, input: in, stream: results}
  partitions: ["{\"t\":\"2024-03-05T08:09:10Z\"}\n"]
  expect: {out: [[t], ['2024-03-05T08:09:10Z']]}

- name: access-log-with-a-virtual-host-first
  nodes:
    - {id: in, type: source, stream: events, format: access_log, event_time: time}
    - {id: m, type: map, input: in, keep: [ip, user]}
    - {id: out, type: output, input: m, stream: results}
  partitions: ["shop.example:443 203.0.113.9 - - [05/Mar/2024:08:09:10 +0800] \"GET /a HTTP/1.1\" 200 5 \"-\" \"curl\"\n"]
  expect: {out: [[ip, user], [203.0.113.9, null]]}

- name: access-log-with-forwarded-addresses-first
  nodes:
    - {id: in, type: source, stream: events, format: access_log, event_time: time}
    - {id: m, type: map, input: in, keep: [ip, user]}
    - {id: out, type: output, input: m, stream: results}
  partitions: ["203.0.113.9, 198.51.100.2 - - [05/Mar/2024:08:09:10 +0800] \"GET /a HTTP/1.1\" 200 5 \"-\" \"curl\"\n"]
  expect: {out: [[ip, user], [203.0.113.9, null]]}

- name: half-an-emoji-in-a-field-that-nothing-reads
  nodes:
    - {id: in, type: source, stream: events, fields: {id: int}}
    - {id: out, type: output, input: in, stream: results}
  partitions: ["{\"id\":1,\"nick\":\"ab\\ud83d\"}\n{\"id\":2}\n"]
  expect: {out: [[id], [1], [2]]}

- name: nan-in-a-field-that-nothing-reads
  nodes:
    - {id: in, type: source, stream: events, fields: {id: int}}
    - {id: out, type: output, input: in, stream: results}
  partitions: ["{\"id\":1,\"score\":NaN}\n{\"id\":2}\n"]
  expect: {out: [[id], [1], [2]]}

- name: an-nginx-escape-in-a-field-that-nothing-reads
  nodes:
    - {id: in, type: source, stream: events, fields: {id: int}}
    - {id: out, type: output, input: in, stream: results}
  partitions: ["{\"id\":1,\"agent\":\"a \\x22b\\x22\"}\n{\"id\":2}\n"]
  expect: {out: [[id], [1], [2]]}

- name: csv-rows-that-end-in-a-delimiter
  nodes:
    - {id: in, type: source, stream: events, format: csv, fields: {qty: int, item: string}}
    - {id: out, type: output, input: in, stream: results}
  partitions: ["qty,item\n1,nuts,\n2,bolts,\n"]
  expect: {out: [[qty, item], [1, nuts], [2, bolts]]}

- name: csv-with-a-tab-after-a-closing-quote
  nodes:
    - {id: in, type: source, stream: events, format: csv, fields: {qty: int}}
    - {id: out, type: output, input: in, stream: results}
  partitions: ["order,qty\n\"0012\"\t,1\n13,2\n"]
  expect: {out: [[qty], [1], [2]]}

- name: hives-null-in-csv
  nodes:
    - {id: in, type: source, stream: events, format: csv, delimiter: "\x01", columns: [id, city, qty], fields: {id: int, city: string, qty: int}}
    - {id: out, type: output, input: in, stream: results}
  partitions: ["1\x01\\N\x012\n2\x01Oslo\x01\\N\n"]
  expect: {out: [[id, city, qty], [1, null, 2], [2, Oslo, null]]}

- name: a-time-format-without-a-year
  nodes:
    - {id: in, type: source, stream: events, fields: {t: {type: timestamp, format: '%b %e %H:%M:%S'}}}
    - {id: out, type: output, input: in, stream: results}
  partitions: ["{\"t\":\"Mar  5 08:09:10\"}\n"]
  refused_naming: [year]

- name: a-zone-that-is-not-one
  timezone: Asia/Beijing
  nodes:
    - {id: in, type: source, stream: events, fields: {v: int}}
    - {id: out, type: output, input: in, stream: results}
  partitions: ["{\"v\":1}\n"]
  refused_naming: [Asia/Shanghai]

- name: csv-with-semicolons
  nodes:
    - {id: in, type: source, stream: events, format: csv, fields: {qty: int, item: string}}
    - {id: out, type: output, input: in, stream: results}
  partitions: ["qty;item\n1;nuts\n2;bolts\n"]
  expect: {out: [[qty, item], [1, nuts], [2, bolts]]}

- name: csv-with-a-title-above-the-header
  nodes:
    - {id: in, type: source, stream: events, format: csv, fields: {qty: int, item: string}}
    - {id: out, type: output, input: in, stream: results}
  partitions: ["Stock report,\n,\nqty,item\n1,nuts\n2,bolts\n"]
  expect: {out: [[qty, item], [1, nuts], [2, bolts]]}

- name: a-file-that-is-one-json-array
  nodes:
    - {id: in, type: source, stream: events, fields: {v: int}}
    - {id: out, type: output, input: in, stream: results}
  partitions: ["[\n {\"v\": 1},\n {\"v\": 2}\n]\n"]
  expect: {out: [[v], [1], [2]]}

- name: dates-that-can-be-read-in-one-way-only
  timezone: Asia/Shanghai
  nodes:
    - {id: in, type: source, stream: events, fields: {t: timestamp}}
    - {id: out, type: output, input: in, stream: results}
  partitions: ["{\"t\":\"2026/03/01 08:00:05\"}\n{\"t\":\"2026/3/1 8:00\"}\n{\"t\":\"2026年3月1日 08:00:05\"}\n{\"t\":\"1 Mar 2026 08:00:05\"}\n{\"t\":\"01/03/2026 08:00:05\"}\n"]
  expect: {out: [[t], ['2026-03-01T00:00:05Z'], ['2026-03-01T00:00:00Z'], ['2026-03-01T00:00:05Z'], ['2026-03-01T00:00:05Z']]}
  dead_letters: {bad_record: 1}

- name: a-java-pattern-in-a-field
  timezone: Asia/Shanghai
  nodes:
    - {id: in, type: source, stream: events, fields: {t: {type: timestamp, format: 'dd/MM/yyyy HH:mm:ss.SSS'}}}
    - {id: out, type: output, input: in, stream: results}
  partitions: ["{\"t\":\"05/03/2024 08:09:10.250\"}\n"]
  expect: {out: [[t], ['2024-03-05T00:09:10.250Z']]}

- name: json-inside-a-string
  nodes:
    - {id: in, type: source, stream: events, fields: {sku: {type: int, path: ext.sku}}}
    - {id: out, type: output, input: in, stream: results}
  partitions: ["{\"ext\":{\"sku\":6}}\n{\"ext\":\"{\\\"sku\\\":7}\"}\n"]
  expect: {out: [[sku], [6], [7]]}

- name: the-forwarded-address-of-nginxs-main-format
  nodes:
    - {id: in, type: source, stream: events, format: access_log, event_time: time}
    - {id: m, type: map, input: in, keep: [ip, forwarded_for]}
    - {id: out, type: output, input: m, stream: results}
  partitions: ["10.0.0.2 - - [05/Mar/2024:08:09:10 +0800] \"GET /a HTTP/1.1\" 200 5 \"-\" \"curl\" \"203.0.113.9\"\n"]
  expect: {out: [[ip, forwarded_for], [10.0.0.2, 203.0.113.9]]}

topology:
  name: formats
  timezone: Europe/Berlin
  nodes:
    - id: json
      type: source
      stream: json
      fields:
        n: int
        text: string
        price: decimal(8,2)
        "yes": bool
        dotted.name: float
        deep: {type: int, path: "a.b[1].c"}
        beside: {type: string, path: a.d}
        dots: {type: int, path: 'a["e.f"]'}
    - {id: json_out, type: output, input: json, stream: out}
    - id: csv
      type: source
      stream: csv
      format: csv
      delimiter: ";"
      columns: [at, skipped, Name, amount]
      fields: {amount: "decimal(6,2)", name: {type: string, path: Name}, at: timestamp}
      event_time: at
      lag: 1d
    - {id: timed, type: map, input: csv, keep: [name, amount, event_time, event_date]}
    - {id: csv_out, type: output, input: timed, stream: out}
    # The hour from two to three comes twice.
    - {id: hours, type: window, input: csv, length: 1h, aggregates: {n: count(*)}}
    - {id: hours_out, type: output, input: hours, stream: out}
streams:
  json: |
    {"n": "12", "text": 12.50, "price": "3.5", "yes": 1, "dotted.name": 1.5, "a": {"b": [{"c": 1}, {"c": 2}], "d": "x", "e.f": 3}}
    {"n": 12.0, "text": "", "price": 1e2, "yes": "FALSE", "a": {"b": []}}
    {"n": 1e3, "text": null, "price": "", "yes": true, "a": null}
    {"n": -9223372036854775808, "text": "\u4e2d\t"}
    {"n": "", "text": true, "unread": [1, {"x": 2}]}
  csv: |
    2024-10-26T23:59:59.999Z;x;"Müller; ""M""";12.5
    2024-10-27T00:30:00Z;;;
    2024-10-27T01:00:00Z;x; spaced ;-0.01
    2024-10-27T01:30:00Z;x;名;7
    2024-10-27T01:31:00Z;x;\N;\N;

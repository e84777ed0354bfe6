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
        iso: timestamp
        day: date
        seconds: {type: timestamp, format: epoch_s}
        nanos: {type: timestamp, format: epoch_ns}
        local: {type: timestamp, format: "%d/%m/%Y %H:%M"}
        precise: {type: timestamp, format: "%F %T%.f %z"}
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
    {"n": "12", "text": 12.50, "price": "3.5", "yes": 1, "dotted.name": 1.5, "a": {"b": [{"c": 1}, {"c": 2}], "d": "x", "e.f": 3}, "iso": "2024-10-27T02:30:00", "day": "2024-02-29"}
    {"n": 12.0, "text": "", "price": 1e2, "yes": "FALSE", "a": {"b": []}, "iso": "2024-03-31 02:30", "seconds": 1709251200.25, "nanos": 1709251200123999999}
    {"n": 1e3, "text": null, "price": "", "yes": true, "a": null, "iso": "2024-05-01T08:00:00.123456+05:30", "local": "3/2/2024 8:05", "day": "2024-05-01T00:00:00Z"}
    {"n": -9223372036854775808, "text": "\u4e2d\t", "iso": "2024-05-01", "precise": "2024-05-01 08:00:00.5 -0330"}
    {"n": "", "text": true, "iso": "2024-05-01t08:00:01,5z", "precise": "2024-05-01 08:00:00 +00:00", "unread": [1, {"x": 2}]}
    {"iso": "2024-02-29T23:59:59.999-03:30"}
    {"iso": "2039-12-31 00:00:00Z"}
    {"iso": "2024-05-01T08:00:00.5+08:00"}
    {"iso": "2024-05-01 08:00 -03", "seconds": "1709251200"}
  csv: |
    2024-10-26T23:59:59.999Z;x;"Müller; ""M""";12.5
    2024-10-27T00:30:00Z;;;
    2024-10-27T01:00:00Z;x; spaced ;-0.01
    2024-10-27T01:30:00Z;x;名;7
    2024-10-27T01:31:00Z;x;\N;\N;

topology:
  name: offsets
  timezone: Europe/Berlin
  nodes:
    - id: in
      type: source
      stream: times
      fields:
        iso: timestamp
        day: date
        seconds: {type: timestamp, format: epoch_s}
        nanos: {type: timestamp, format: epoch_ns}
        local: {type: timestamp, format: "%d/%m/%Y %H:%M"}
        precise: {type: timestamp, format: "%F %T%.f %z"}
    - {id: out, type: output, input: in, stream: out}
streams:
  times: |
    {"iso": "2024-10-27T02:30:00", "day": "2024-02-29"}
    {"iso": "2024-03-31 02:30", "seconds": 1709251200.25, "nanos": 1709251200123999999}
    {"iso": "2024-05-01T08:00:00.123456+05:30", "local": "3/2/2024 8:05", "day": "2024-05-01T00:00:00Z"}
    {"iso": "2024-05-01", "precise": "2024-05-01 08:00:00.5 -0330"}
    {"iso": "2024-05-01t08:00:01,5z", "precise": "2024-05-01 08:00:00 +00:00"}
    {"iso": "2024-02-29T23:59:59.999-03:30"}
    {"iso": "2039-12-31 00:00:00Z"}
    {"iso": "2024-05-01T08:00:00.5+08:00"}
    {"iso": "2024-05-01 08:00 -03", "seconds": "1709251200"}

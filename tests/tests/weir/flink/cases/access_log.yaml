topology:
  name: access-log
  timezone: Europe/Berlin
  nodes:
    - {id: log, type: source, stream: log, format: access_log}
    - {id: arrived, type: map, input: log, set: {arrival: event_time, site: host, hops: forwarded_for}}
    - {id: log_out, type: output, input: arrived, stream: out}
streams:
  log: |
    10.0.0.1 - ann [10/Oct/2024:13:55:36 -0700] "GET /a b?q=1 HTTP/1.1" 200 2326 "http://shop.example/" "Agent \"7\" (X)" "10.0.0.9"
    ::1 - - [01/Jan/2024:00:00:00 +0000] "\x16\x03" 400 -
    10.0.0.2 - - [31/Dec/2024:23:59:59 +0530] "-" 408 0 "-" ""
    [::2] - - [1/feb/2024:3:04:05 +05:30] "GET / HTTP/1.0" 200 1
    shop.example:443 2001:db8::1 - Li Lei [01/Mar/2024:00:00:00 +0000] "GET /old" 200 1 "-" "curl" 192.0.2.1, 10.0.0.1
    192.0.2.1, 10.0.0.1 - - [01/Mar/2024:00:00:00 +0000] "GET / HTTP/1.1" 200 1 "-" "curl" "10.0.0.3:8080"
    10.0.0.2 (192.0.2.1) - - [01/Mar/2024:00:00:00 +0000] "GET / HTTP/1.1" 200 1
    192.0.2.1 shop.example li [01/Mar/2024:00:00:00 +0000] "GET / HTTP/1.1" 200 1 192.0.2.7

topology:
  name: times
  timezone: America/Chicago
  nodes:
    - id: in
      type: source
      stream: times
      fields:
        any: timestamp
        day: date
        java: {type: timestamp, format: "M/d/yy h:mm:ss.SSS a"}
        named: {type: timestamp, format: "%a %b %d %T %Z %Y"}
        zulu: {type: timestamp, format: "%FT%TZ"}
        hour: {type: timestamp, format: yyyyMMddHH}
        month: {type: date, format: yyyy年M月}
    - {id: out, type: output, input: in, stream: out}
    - {id: timed, type: source, stream: timed, fields: {at: timestamp}, event_time: at, lag: 1d}
    - {id: hours, type: window, input: timed, length: 1h, aggregates: {n: count(*)}}
    - {id: hours_out, type: output, input: hours, stream: out}
streams:
  timed: |
    {"at": "2024-03-05T08:09:10Z"}
    {"at": "2024/3/5 2:10"}
    {"at": "5 Mar 2024 3:00 AM"}
  times: |
    {"any": "2026-03-01"}
    {"any": "2026/3/1"}
    {"any": "2026.03.01"}
    {"any": "2026年3月1日"}
    {"any": "1 Mar 2026"}
    {"any": "March 1st, 2026"}
    {"any": "20260301"}
    {"any": "01-MAR-2026"}
    {"any": "2026-Mar-01"}
    {"any": "Sunday, March 1, 2026 12:00 AM"}
    {"any": "2026-02-28T24:00:00"}
    {"any": " 2026-3-1 "}
    {"any": "2026-03-01 14"}
    {"any": "2026年3月1日14时"}
    {"any": "Mar 1, 2026 at 12 pm"}
    {"any": "2026/3/1 下午2:00"}
    {"any": "2026-3-1 14:9:5"}
    {"any": "20260301140905"}
    {"any": "20260301T060905Z"}
    {"any": "Sun, 01 Mar 2026 06:09:05 GMT"}
    {"any": "Sun Mar  1 14:09:05 2026"}
    {"any": "Sun Mar 01 14:09:05 CST 2026"}
    {"any": "Sun Mar 01 2026 14:09:05 GMT+0800 (中国标准时间)"}
    {"any": "01/Mar/2026:01:09:05 -0500"}
    {"any": "2026-03-01 01:09:05 est"}
    {"any": "2026-03-01 15:09:05 gmt+5:30"}
    {"any": "2026-03-01 07:09:05 Europe/Paris"}
    {"any": "2026-03-01T07:09:05+01:00[Europe/Paris]"}
    {"any": "2026/03/01 14:09:05,25"}
    {"any": "2026-02-28T23:59:60Z"}
    {"any": "2024/11/3 1:30"}
    {"any": "2024/3/10 2:30"}
    {"any": "1969/12/31 23:59:59.5 UTC"}
    {"any": "9999-12-31T23:59:59Z"}
    {"day": "2026-03-01"}
    {"day": "2026/3/1"}
    {"day": "1 Mar 2026 00:00 +0900"}
    {"day": "2026-03-01T06:00:00Z"}
    {"day": "19691231"}
    {"java": "3/5/24 12:09:10.25 am", "named": "Tue Mar 05 08:09:10 UTC 2024", "zulu": "2024-03-05T08:09:10Z", "hour": "2024030514", "month": "2024年3月"}
    {"java": "12/31/99 1:09:10 PM", "named": "Sun Nov 03 01:30:00 CST 2024"}

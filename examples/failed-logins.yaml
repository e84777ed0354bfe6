# Accounts with three or more failed logins and then a success, all within ten minutes.
name: failed-logins
timezone: Asia/Shanghai
nodes:
  - id: logins
    type: source
    stream: logins
    fields: {ts: timestamp, account: string, ip: string, ok: bool}
    event_time: ts
    lag: 1m
  - id: guessed
    type: pattern
    input: logins
    key: [account]
    within: 10m
    consecutive: true
    steps:
      failed: {where: not ok, times: 3+}
      success: {where: ok}
    measures: {failures: count(failed.ts), since: first(failed.ts), entered_at: success.ts, ip: success.ip}
  - {id: suspects, type: output, input: guessed, stream: suspect-logins}

//! Access logs as servers and load balancers write them.

use serde_json::Value;

use crate::{
    host::{Host, Log},
    input::read,
};

const MIDDLE: &str = r#"[05/Mar/2024:08:09:10 +0800] "GET /a HTTP/1.1" 200 5"#;

/// The line's `fields` between bars, with `-` for null, or why it is bad.
fn parts(fields: &[&str], line: &str) -> String {
    let fields: Vec<String> = fields.iter().map(|name| format!("{name}: string")).collect();
    let found = read(&format!("format: access_log, fields: {{{}}}", fields.join(", ")), line).unwrap().concat();
    let Ok(Value::Object(row)) = serde_json::from_str(&found) else { return found };
    row.values().map(|value| value.as_str().unwrap_or("-")).collect::<Vec<_>>().join("|")
}

#[test]
fn the_client_is_found_however_the_line_begins() {
    for (beginning, expected) in [
        ("192.0.2.1 - -", "192.0.2.1|-|-|-"),
        ("2001:db8::1 - li", "2001:db8::1|li|-|-"),
        ("::ffff:192.0.2.1 - -", "::ffff:192.0.2.1|-|-|-"),
        ("client.example ident li", "client.example|li|-|-"),
        ("192.0.2.1 - Li Lei", "192.0.2.1|Li Lei|-|-"),
        ("192.0.2.1:51234 - -", "192.0.2.1|-|-|-"),
        ("[2001:db8::1]:51234 - -", "2001:db8::1|-|-|-"),
        ("shop.example:443 192.0.2.1 - Li Lei", "192.0.2.1|Li Lei|shop.example:443|-"),
        ("10.0.0.5:80 2001:db8::1 - -", "2001:db8::1|-|10.0.0.5:80|-"),
        ("_ 192.0.2.1 - -", "192.0.2.1|-|_|-"),
        ("- 192.0.2.1 - -", "192.0.2.1|-|-|-"),
        ("shop.example - - -", "-|-|shop.example|-"),
        ("shop.example 192.0.2.1 li", "192.0.2.1|li|shop.example|-"),
        ("192.0.2.1 shop.example -", "192.0.2.1|-|shop.example|-"),
        ("192.0.2.1 shop.example - li", "192.0.2.1|li|shop.example|-"),
        ("192.0.2.1,10.0.0.1 - -", "192.0.2.1|-|-|192.0.2.1,10.0.0.1"),
        (
            "shop.example:443 2001:db8::1, unknown, 10.0.0.1 - li",
            "2001:db8::1|li|shop.example:443|2001:db8::1, unknown, 10.0.0.1",
        ),
        ("192.0.2.1, 10.0.0.1 10.0.0.2 - -", "10.0.0.2|-|-|192.0.2.1, 10.0.0.1"),
        ("10.0.0.2 192.0.2.1, 10.0.0.1 - -", "10.0.0.2|-|-|192.0.2.1, 10.0.0.1"),
        ("10.0.0.2 (192.0.2.1) - -", "10.0.0.2|-|-|192.0.2.1"),
        ("10.0.0.2 - - -", "10.0.0.2|-|-|-"),
    ] {
        assert_eq!(
            parts(&["ip", "user", "host", "forwarded_for"], &format!("{beginning} {MIDDLE}")),
            expected,
            "{beginning}"
        );
    }
}

#[test]
fn a_beginning_that_names_no_one_client_spoils_only_those_fields() {
    for beginning in ["10.0.0.5 192.0.2.1 - -", "Mar  5 08:09:10 web nginx: 192.0.2.1 - -", "access.log:192.0.2.1 - -"]
    {
        let line = format!("{beginning} {MIDDLE}");
        assert!(parts(&["ip"], &line).contains("which is the client's address"), "{beginning}");
        assert_eq!(parts(&["path", "status"], &line), "/a|200");
    }
}

#[test]
fn what_follows_the_size_is_read_right_or_refused() {
    for (end, expected) in [
        ("", "-|-|-"),
        (" 1234", "-|-|-"),
        (r#" "/r" "curl" "192.0.2.1, 2001:db8::1" 0.003"#, "/r|curl|192.0.2.1, 2001:db8::1"),
        (r#" "-" "curl" 192.0.2.1"#, "-|curl|192.0.2.1"),
        (r#" "-" "curl" "-""#, "-|curl|-"),
        (r#" "-" "curl" "10.0.0.3:8080""#, "-|curl|-"),
        (r#" "-" "curl" 12 "web@docker" "http://10.0.0.3" 3ms"#, "-|curl|-"),
        (r#" 0.003 "/r" "curl""#, "1: the referrer does not follow the size"),
        (r#" "-" "a "quoted" agent""#, "1: the line is not"),
        (r#" "-" "curl"192.0.2.2 - - [05/Mar"#, "1: the line is not"),
    ] {
        let found = parts(&["referrer", "agent", "forwarded_for"], &format!("10.0.0.2 - - {MIDDLE}{end}"));
        assert!(found == expected || (expected.starts_with("1: ") && found.starts_with(expected)), "{end}: {found}");
    }
    let bare = format!("10.0.0.2 - - {}", MIDDLE.replace(" HTTP/1.1", ""));
    assert_eq!(parts(&["method", "path", "protocol"], &bare), "GET|/a|-");
}

#[test]
fn host_and_forwarded_for_reach_an_output_only_by_name() {
    let yaml = "nodes:
      - {id: in, type: source, stream: s, format: access_log}
      - {id: all, type: output, input: in, stream: a}
      - {id: kept, type: map, input: in, keep: [host]}
      - {id: named, type: output, input: kept, stream: b}
      - {id: first, type: first_seen, input: kept, key: [host], date_as: forwarded_for}
      - {id: taken, type: output, input: first, stream: c}";
    let mut host = Host::reading(yaml, &Log::ended(&[vec![format!("shop.example 192.0.2.1 - - {MIDDLE}")]]));
    host.finish();
    let names = |output| host.rows(output)[0].as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(" ");
    assert_eq!(names("all"), "ip user time request method path protocol status bytes referrer agent");
    assert_eq!(host.texts("named"), [r#"{"host":"shop.example"}"#]);
    assert_eq!(names("taken"), "host is_new forwarded_for");
}

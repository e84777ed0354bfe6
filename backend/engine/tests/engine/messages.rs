//! Messages of a stream that hold several records.

use crate::{
    host::{Host, Log, topology},
    input::copying,
};

/// The values of `v`, and each dead letter's offset and record.
fn read(options: &str, messages: &[&str]) -> (Vec<String>, Vec<String>) {
    let mut host = Host::reading(&copying(options), &Log::ended(&[messages.to_vec()]));
    host.finish();
    let letters =
        host.letters().iter().map(|letter| format!("{}: {}", letter.offset.unwrap(), letter.record)).collect();
    (host.rows("out").iter().map(|row| row["v"].as_str().unwrap().to_owned()).collect(), letters)
}

#[test]
fn each_line_of_a_message_is_a_record_in_every_format() {
    let log = r#"192.0.2.1 - - [03/Feb/2024:08:00:00 +0800] "GET /a HTTP/1.1" 200 5 "-" "@""#;
    for (options, line, bad) in [
        ("fields: {v: string}", r#"{"v":"@"}"#, r#"{"v":"#),
        ("fields: {v: string}", r#"{"v":"@"}"#, r#"{"v":"cut"#),
        ("fields: {v: string}", r#"{"v":"@"}"#, r#"[INFO] {"v":"x"}"#),
        ("format: csv, columns: [n, v], fields: {v: string}", "1,@", "1"),
        (r"format: regex, pattern: '^\d (?P<v>[^,]*)', fields: {v: string}", "1 @", "  at Frame"),
        ("format: access_log, fields: {v: {type: string, path: agent}}", log, &log[..50]),
    ] {
        let [a, b, c, d] = ["a", "b", "c", "d"].map(|value| line.replace('@', value));
        let found = read(options, &[&format!("{a}\n"), &format!("\u{feff}{b}\r\n\r\n{bad}\n{c}\n"), &d]);
        assert_eq!(found, (["a", "b", "c", "d"].map(String::from).into(), vec![format!("1: {bad}")]), "{options}");
    }
}

#[test]
fn a_record_of_several_lines_stays_whole() {
    for (options, message) in [
        ("fields: {v: string}", "{\n  \"in\": [\n{\"v\": \"no\"}\n  ],\n  \"v\": \"a\\nb\"\n}"),
        ("fields: {v: string}", r#"[{"v": "a\nb"}]"#),
        ("format: csv, columns: [n, v], fields: {v: string}", "n,v\n1,\"a\nb\"\n"),
        (r"format: regex, pattern: '(?s)^\d (?P<v>.*)', fields: {v: string}", "1 a\nb\n"),
    ] {
        assert_eq!(read(options, &[message]), (vec!["a\nb".to_owned()], Vec::new()), "{options}");
    }
}

#[test]
fn a_message_is_decoded_before_it_is_cut() {
    let options = "format: csv, columns: [v], fields: {v: string}, encoding: utf-16le";
    // The first byte of 上 is that of a line feed.
    assert_eq!(read(options, &["\nN\n\0a\0"]).0, ["上", "a"]);
}

#[test]
fn a_message_of_too_many_lines_costs_only_itself() {
    let (rows, letters) =
        read("format: csv, columns: [v], fields: {v: string}", &["a\nb", &"x\n".repeat(100_001), "c"]);
    assert_eq!((rows.concat().as_str(), letters.len(), &letters[0][..6]), ("abc", 1, "1: x\nx"));
}

#[test]
fn a_window_of_rows_takes_the_lines_of_a_message_in_order() {
    let yaml = "nodes:
      - {id: in, type: source, stream: s, format: csv, columns: [v], fields: {v: int}}
      - {id: w, type: window, input: in, length: 2 rows, aggregates: {total: sum(v)}}
      - {id: out, type: output, input: w, stream: r}";
    let mut host = Host::reading(yaml, &Log::ended(&[vec!["8\n1\n4\n2"]]));
    host.finish();
    assert_eq!(host.rows("out").iter().map(|row| &row["total"]).collect::<Vec<_>>(), [9, 6]);
}

#[test]
fn a_field_reads_a_messages_key_or_a_files_name_and_line() {
    let messages = [Log::keyed("a", Some("{}")), Log::keyed("gone", None::<&str>), Log::keyed("b", Some("{}"))];
    let found = read("fields: {v: {type: string, path: $message.key}}", &messages.each_ref().map(String::as_str));
    assert_eq!(found, (vec!["a".to_owned(), "b".to_owned()], Vec::new()));

    let fields = "file: {type: string, path: $message.topic}, line: {type: int, path: $message.offset}";
    let (mut host, folder) = Host::with_files(topology(&copying(&format!("fields: {{{fields}}}"))), &["", "\n{}"]);
    host.finish();
    assert_eq!(host.rows("out"), [serde_json::json!({"file": folder.path().join("part-1"), "line": 2})]);
}

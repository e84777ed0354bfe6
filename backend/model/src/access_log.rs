//! The ways in which servers say who asked, in a line of an access log. Both engines match these
//! patterns, so they keep to what Rust's and Java's regular expressions have in common.

/// The fields that reach an output only by name, unless `fields` lists them.
pub const IMPLICIT_FIELDS: [&str; 2] = ["host", "forwarded_for"];

const V4: &str = r"\d{1,3}(?:\.\d{1,3}){3}";
const V6: &str = r"[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]*(?:%\w+)?";

fn hop() -> String {
    format!("(?:{V4}|{V6}|unknown)")
}

/// Patterns for a line's text before the time, with the groups `ip`, `user`, `host` and `forwarded`. The first that
/// matches counts.
///
/// No pattern has two bare addresses, since they are ambiguous: the client's comes second after nginx's `$host`, and
/// first in other logs.
pub fn beginnings() -> Vec<String> {
    let (address, hop) = (format!("(?:{V4}|{V6})"), hop());
    let more_hops = format!("(?:, ?{hop}){{1,31}}");
    let name = r"[\d.-]*[A-Za-z_*][\w.*-]*";
    let host = format!(r"(?<host>{name}(?::\d+)?|{V4}:\d+)");
    let user = r"(?<user>[^ \[]*|[^ \[-][^ \[]*(?: [^ \[-][^ \[]*){1,8})";
    [
        // The client alone, or with its port.
        format!(r"(?<ip>[^ ,:]+|{V6}|\[{V6}\]|unix:) - {user}"),
        format!(r"(?<ip>{V4}):\d+ - {user}"),
        format!(r"\[(?<ip>{V6})\]:\d+ - {user}"),
        // A virtual host first, as in Apache's `vhost_combined`.
        format!("(?:{host}|-) (?<ip>{address}|{name}|-) - {user}"),
        // Behind a load balancer: `X-Forwarded-For` in place of the client, before it, or after it.
        format!("(?:{host} )?(?<forwarded>(?<ip>{hop}){more_hops}) - {user}"),
        format!("(?:{host} )?(?<forwarded>{hop}{more_hops}) (?<ip>{address}) - {user}"),
        format!("(?:{host} )?(?<ip>{address}) (?<forwarded>{hop}{more_hops}|-) - {user}"),
        format!(r#"(?:{host} )?(?<ip>{address}) [("](?<forwarded>[^)"]*)[)"] - {user}"#),
        // A host in the place of the identity, as lighttpd writes it, or before the client without one.
        format!(r"(?<ip>{address}) (?<host>[\w-]+\.{name}(?::\d+)?)(?: -)? {user}"),
        format!("{host} (?<ip>{address}) {user}"),
        format!(r"(?<ip>{address}|{name}) [^ ]* (?<user>[^ \[]*)"),
    ]
    .map(|beginning| format!(r"\A{beginning} \["))
    .into()
}

/// The forwarded addresses that may follow the agent, as the group `forwarded`. An address with a port there is an upstream's.
pub fn forwarded_after_agent() -> String {
    format!(r#" "?(?<forwarded>{0}(?:, ?{0}){{0,31}})"?(?:\s|\z)"#, hop())
}

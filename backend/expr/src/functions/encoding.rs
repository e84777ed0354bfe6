//! Hashes and encodings. No column holds bytes: a hash is text in hexadecimal, and text stands for its UTF-8.

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};
use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};
use weir_model::{message::message, problem::Problem, records::partition_of, time::Tz, value::Type};

use super::{Scalar, function, word};
use crate::{
    Tree, call, cast,
    eval::{Out, Outcome, Row},
    quoted,
};

const HASHES: [&str; 6] = ["md5", "sha1", "sha224", "sha256", "sha384", "sha512"];
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

pub fn all() -> Vec<Scalar> {
    vec![
        function("md5(s: string) -> string", "MD5, in hexadecimal.")
            .example("md5('')", "d41d8cd98f00b204e9800998ecf8427e")
            .rows(hash::<Md5>),
        function("sha1(s: string) -> string", "SHA-1.")
            .alias(&["sha"])
            .example("left(sha1(''), 8)", "da39a3ee")
            .rows(hash::<Sha1>),
        function("sha224(s: string) -> string", "SHA-224.")
            .example("left(sha224(''), 8)", "d14a028c")
            .rows(hash::<Sha224>),
        function("sha256(s: string) -> string", "SHA-256.")
            .example("left(sha256(''), 8)", "e3b0c442")
            .rows(hash::<Sha256>),
        function("sha384(s: string) -> string", "SHA-384.")
            .example("left(sha384(''), 8)", "38b060a7")
            .rows(hash::<Sha384>),
        function("sha512(s: string) -> string", "SHA-512.")
            .example("left(sha512(''), 8)", "cf83e135")
            .rows(hash::<Sha512>),
        function("sha2(s: string, bits: int) -> string", "One of those, by its constant length.")
            .example("sha2('a', 256) = sha256('a')", "true")
            .rule(|operands, zone| {
                let bits = operands[1].as_int().map_or(1000, |bits| if bits == 0 { 256 } else { bits });
                hash_by_name(&format!("sha{bits}"), operands, zone)
            }),
        function("digest(s: string, hash: word) -> string", "One of those, by its name.")
            .example("digest('a', 'md5') = md5('a')", "true")
            .rule(|operands, zone| hash_by_name(&word(&operands, 1).to_lowercase(), operands, zone)),
        function("crc32(s: string) -> int", "CRC-32.")
            .example("crc32('a')", "3904355907")
            .rows(|row, out| out.put(crc32fast::hash(row.text(0).as_bytes()))),
        function(
            "shard(x: string, count: int) -> int",
            "The partition out of `count` that Kafka's Java client gives to the text of `x`.",
        )
        .example("shard('abc', 1000)", "107")
        .rows(|row, out| match row.int(1) {
            count @ 1..=0x7fff_ffff => out.put(partition_of(row.text(0).as_bytes(), count as u32)),
            count => Err(message!("shard-count-invalid", count)),
        }),
        function("to_base64(s: string) -> string", "In Base64.")
            .alias(&["base64"])
            .example("to_base64('a')", "YQ==")
            .mysql("A line break follows every 76 characters.")
            .rows(|row, out| out.expect(row.text(0).len()).and_then(|()| out.put(BASE64.encode(row.text(0))))),
        function("from_base64(s: string) -> string", "The text that it encodes.")
            .alias(&["unbase64"])
            .example("from_base64('YQ==')", "a")
            .rows(|row, out| decoded(BASE64.decode(row.text(0).replace(['\n', '\r'], "")).ok(), "Base64", row, out)),
        function("hex(x: any) -> string", "An int, or the bytes of text, in capital hexadecimal digits.")
            .example("hex(255) || hex('a')", "FF61")
            .rule(|mut operands, zone| {
                let kind = if operands[0].kind == Type::Int { Type::Int } else { Type::String };
                Ok(Tree::typed_call("hex", vec![cast(operands.remove(0), kind, zone)?], Type::String))
            })
            .rows(|row, out| match row.kind(0) {
                Type::Int => out.put(format!("{:X}", row.int(0))),
                _ => out.expect(2 * row.text(0).len()).and_then(|()| out.put(hex::encode_upper(row.text(0)))),
            }),
        function("unhex(s: string) -> string", "The text whose bytes these are.")
            .example("unhex('61')", "a")
            .rows(|row, out| decoded(hex::decode(row.text(0)).ok(), "hexadecimal", row, out)),
        function("to_hex(n: int) -> string", "In small hexadecimal digits.")
            .example("to_hex(255)", "ff")
            .rows(|row, out| out.put(format!("{:x}", row.int(0)))),
        function("bin(n: int) -> string", "In binary digits.")
            .example("bin(5)", "101")
            .rows(|row, out| out.put(format!("{:b}", row.int(0)))),
        function(
            "conv(digits: string, from: int, to: int) -> string",
            "A number of up to 64 bits, from one base to another.",
        )
        .example("conv('ff', 16, 10)", "255")
        .rows(conv),
        function(
            "encode(s: string, format: word) -> string",
            "In `hex` or `base64`. Of a call of `sha256` or the like, it encodes the hash's bytes.",
        )
        .example("encode('a', 'hex')", "61")
        .rule(encode)
        .rows(|row, out| out.put(hex::decode(row.text(0)).ok().map(|bytes| BASE64.encode(bytes)))),
        function("decode(s: string, format: word) -> string", "The reverse.").example("decode('61', 'hex')", "a").rule(
            |mut operands, zone| match Format::of(&operands)? {
                Format::Hex => call("unhex", vec![operands.remove(0)], zone),
                Format::Base64 => call("from_base64", vec![operands.remove(0)], zone),
                Format::Utf8 => Ok(operands.remove(0)),
            },
        ),
    ]
}

fn hash<D: Digest>(row: &Row<'_>, out: &mut Out) -> Outcome {
    out.put(hex::encode(D::digest(row.text(0))))
}

fn hash_by_name(name: &str, mut operands: Vec<Tree>, zone: Tz) -> Result<Tree, Problem> {
    if !HASHES.contains(&name) {
        return Err(Problem::new(message!("hash-unknown"), message!("use-one-of", known = HASHES.join(", "))));
    }
    operands.truncate(1);
    call(name, operands, zone)
}

fn decoded(bytes: Option<Vec<u8>>, format: &str, row: &Row<'_>, out: &mut Out) -> Outcome {
    let text = bytes.and_then(|bytes| String::from_utf8(bytes).ok());
    out.put(text.ok_or_else(|| message!("not-encoded-text", format, text = quoted(row.text(0))))?)
}

enum Format {
    Hex,
    Base64,
    Utf8,
}

impl Format {
    fn of(operands: &[Tree]) -> Result<Self, Problem> {
        match word(operands, 1).to_lowercase().as_str() {
            "hex" => Ok(Self::Hex),
            "base64" | "base64pad" => Ok(Self::Base64),
            "utf-8" | "utf8" => Ok(Self::Utf8),
            other => {
                Err(Problem::new(message!("encoding-unknown", name = quoted(other)), message!("use-hex-or-base64")))
            }
        }
    }
}

/// The rule of `encode`. Most cases become other calls. Only Base64 of a hash is left to the kernel,
/// which decodes its hex digits first.
fn encode(mut operands: Vec<Tree>, zone: Tz) -> Result<Tree, Problem> {
    let (format, value) = (Format::of(&operands)?, operands.remove(0));
    match (format, is_hash(&value)) {
        (Format::Utf8, _) | (Format::Hex, true) => Ok(value),
        (Format::Hex, false) => call("lower", vec![call("hex", vec![value], zone)?], zone),
        (Format::Base64, false) => call("to_base64", vec![value], zone),
        (Format::Base64, true) => Ok(Tree::typed_call("encode", vec![value], Type::String)),
    }
}

pub fn is_hash(tree: &Tree) -> bool {
    tree.as_call().is_some_and(|(name, _)| HASHES.contains(&name))
}

fn conv(row: &Row<'_>, out: &mut Out) -> Outcome {
    let base = |at| {
        u32::try_from(row.int(at)).ok().filter(|base| (2..=36).contains(base)).ok_or(message!("base-out-of-range"))
    };
    let (from, to, digits) = (base(1)?, u64::from(base(2)?), row.text(0).trim());
    // As in MySQL, a negative number is its two's complement.
    let number =
        u64::from_str_radix(digits, from).or_else(|_| i64::from_str_radix(digits, from).map(i64::cast_unsigned));
    let number = number.map_err(|_| message!("not-number-in-base", base = from, digits = quoted(digits)))?;
    let places = std::iter::successors(Some(number), |rest| Some(rest / to).filter(|rest| *rest > 0));
    let digits: Vec<char> = places.filter_map(|rest| char::from_digit((rest % to) as u32, to as u32)).collect();
    digits.into_iter().rev().try_for_each(|digit| out.put(digit.to_ascii_uppercase()))
}

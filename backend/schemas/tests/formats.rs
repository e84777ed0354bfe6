//! Avro against the Apache library's reader and writer, and Protobuf against bytes that are worked out from its specification.

use apache_avro::{Decimal, types::Value as Avro};
use serde_json::{Value, json};
use weir_model::{topology::Output, value::Column};
use weir_schemas::{Format, OutputSchema, Reference, Schema};

fn avro(fields: Value) -> Schema {
    Schema::parse(Format::Avro, &record(fields), &[], None).unwrap()
}

/// `fields` has each field's type under its name.
fn record(fields: Value) -> String {
    let fields =
        Vec::from_iter(fields.as_object().unwrap().iter().map(|(name, kind)| json!({"name": name, "type": kind})));
    json!({"type": "record", "name": "shop.Order", "fields": fields}).to_string()
}

fn protobuf(text: &str, message: Option<&str>) -> Schema {
    Schema::parse(Format::Protobuf, &format!("syntax = \"proto3\"; package shop; {text}"), &[], message).unwrap()
}

fn decode(schema: &Schema, bytes: &[u8]) -> Result<String, String> {
    let mut out = Vec::new();
    schema.decode(bytes, &mut out).map(|()| String::from_utf8(out).unwrap()).map_err(|cause| cause.to_string())
}

fn encode(schema: &Schema, json: &str) -> Result<Vec<u8>, String> {
    let mut out = Vec::new();
    schema.encode(None, json.as_bytes(), &mut out).map(|()| out).map_err(|cause| cause.to_string())
}

fn types(schema: &Schema) -> String {
    Vec::from_iter(schema.columns().iter().map(|column| format!("{} {}", column.name, column.kind))).join(", ")
}

#[test]
fn each_avro_type_has_the_bytes_that_the_apache_library_gives_it() {
    let logical = |kind: &str, name: &str| json!({"type": kind, "logicalType": name});
    let fixed_decimal =
        json!({"type": "fixed", "name": "F", "size": 4, "logicalType": "decimal", "precision": 9, "scale": 2});
    for (kind, value, json, proposed) in [
        (json!("boolean"), Avro::Boolean(true), "true", "bool"),
        (json!("int"), Avro::Int(i32::MIN), "-2147483648", "int"),
        (json!("long"), Avro::Long(i64::MAX), "9223372036854775807", "int"),
        (json!("float"), Avro::Float(0.1), "0.1", "float"),
        (json!("double"), Avro::Double(-2.5), "-2.5", "float"),
        (json!("string"), Avro::String("上海\n\"".into()), r#""上海\n\"""#, "string"),
        (json!("bytes"), Avro::Bytes(vec![0, 255]), r#""AP8=""#, "string"),
        (json!({"type": "fixed", "name": "F", "size": 2}), Avro::Fixed(2, vec![0, 255]), r#""AP8=""#, "string"),
        (json!({"type": "enum", "name": "E", "symbols": ["A", "B"]}), Avro::Enum(1, "B".into()), r#""B""#, "string"),
        (
            json!({"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}),
            Avro::Decimal(Decimal::new([0, 0x80]).unwrap()),
            "1.28",
            "decimal(9,2)",
        ),
        (fixed_decimal, Avro::Decimal(Decimal::new([0xff, 0xff, 0xff, 0xfb]).unwrap()), "-0.05", "decimal(9,2)"),
        (logical("int", "date"), Avro::Date(-1), r#""1969-12-31""#, "date"),
        (logical("long", "time-micros"), Avro::TimeMicros(3_600_000_001), r#""01:00:00.000001""#, "string"),
        (logical("long", "timestamp-millis"), Avro::TimestampMillis(-1), r#""1969-12-31T23:59:59.999Z""#, "timestamp"),
        (
            logical("long", "timestamp-micros"),
            Avro::TimestampMicros(1),
            r#""1970-01-01T00:00:00.000001Z""#,
            "timestamp",
        ),
        (json!(["null", "long"]), Avro::Union(0, Avro::Null.into()), "null", "int"),
        (json!(["string", "long"]), Avro::Union(1, Avro::Long(7).into()), "7", "json"),
        (
            json!({"type": "array", "items": "int"}),
            Avro::Array(vec![Avro::Int(1), Avro::Int(2)]),
            "[1,2]",
            "array<int>",
        ),
        (
            json!({"type": "map", "values": "int"}),
            Avro::Map([("k".into(), Avro::Int(1))].into()),
            r#"{"k":1}"#,
            "map<int>",
        ),
        (
            json!(["null", "Order"]),
            Avro::Union(1, Avro::Record(vec![("v".into(), Avro::Union(0, Avro::Null.into()))]).into()),
            r#"{"v":null}"#,
            "json",
        ),
    ] {
        let (schema, theirs) =
            (avro(json!({"v": kind})), apache_avro::Schema::parse_str(&record(json!({"v": kind}))).unwrap());
        let writer = apache_avro::writer::datum::GenericDatumWriter::builder(&theirs).build().unwrap();
        let (bytes, json) =
            (writer.write_value_to_vec(Avro::Record(vec![("v".into(), value)])).unwrap(), format!("{{\"v\":{json}}}"));
        assert_eq!((decode(&schema, &bytes), encode(&schema, &json)), (Ok(json), Ok(bytes.clone())), "{kind}");
        assert_eq!(types(&schema), format!("v {proposed}"));
        for end in 0..bytes.len() {
            assert!(decode(&schema, &bytes[..end]).is_err(), "{kind}, cut at {end}");
        }
        assert!(decode(&schema, &[&bytes[..], &[0]].concat()).unwrap_err().contains("left over"));
    }
}

#[test]
fn debeziums_types_and_a_schema_s_references_are_understood() {
    let named = |kind: &str, name: &str| json!({"type": kind, "connect.name": format!("io.debezium.{name}")});
    let scaled = json!({"type": "record", "name": "VariableScaleDecimal", "namespace": "io.debezium.data",
        "fields": [{"name": "scale", "type": "int"}, {"name": "value", "type": "bytes"}]});
    let text = record(json!({"day": named("int", "time.Date"), "at": named("long", "time.Timestamp"),
        "doc": named("string", "data.Json"), "n": "io.debezium.data.VariableScaleDecimal"}));
    let schema =
        Schema::parse(Format::Avro, &text, &[Reference { name: "n".into(), text: scaled.to_string() }], None).unwrap();
    assert_eq!(types(&schema), "day date, at timestamp, doc json, n string");
    let json = r#"{"day":"1970-01-02","at":"1970-01-01 00:00:00.002","doc":[ 1],"n":0.007}"#;
    assert_eq!(decode(&schema, b"\x02\x04\x08[\n1]\x06\x02\x07").unwrap(), json);
}

#[test]
fn a_short_avro_message_cannot_unfold_without_end() {
    let many = [0xfe, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f];
    assert!(decode(&avro(json!({"v": {"type": "array", "items": "null"}})), &many).unwrap_err().contains("16 MiB"));
    assert!(decode(&avro(json!({"v": "bytes"})), &many).unwrap_err().contains("too soon"));
    assert!(decode(&avro(json!({"v": "Order"})), &[]).unwrap_err().contains("64 levels"));
    // A block may say its size after a negative count.
    assert_eq!(
        decode(&avro(json!({"v": {"type": "array", "items": "int"}})), &[3, 4, 2, 4, 0]).unwrap(),
        r#"{"v":[1,2]}"#
    );
}

#[test]
fn each_protobuf_type_has_the_bytes_of_the_specification() {
    let imports = r#"import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto";
        import "google/type/date.proto"; import "confluent/type/decimal.proto"; import "confluent/meta.proto";"#;
    for (kind, bytes, json, proposed) in [
        ("int32", &b"\x08\x96\x01"[..], "150", "int"),
        ("sint64", b"\x08\x03", "-2", "int"),
        ("fixed64", b"\x09\xff\xff\xff\xff\xff\xff\xff\xff", "18446744073709551615", "decimal(20,0)"),
        ("optional int32", b"\x08\x00", "0", "int"),
        ("float", b"\x0d\x00\x00\xc0\x3f", "1.5", "float"),
        ("string", b"\x0a\x02hi", r#""hi""#, "string"),
        ("bytes", b"\x0a\x02\x00\xff", r#""AP8=""#, "string"),
        ("E", b"\x08\x01", r#""B""#, "string"),
        ("E", b"\x08\x07", "7", "string"),
        ("repeated int32", b"\x0a\x02\x01\x02", "[1,2]", "array<int>"),
        ("map<int32, bool>", b"\x0a\x04\x08\x05\x10\x01", r#"{"5":true}"#, "map<bool>"),
        ("M", b"\x0a\x00", r#"{"v":null}"#, "json"),
        ("google.protobuf.Timestamp", b"\x0a\x02\x08\x3c", r#""1970-01-01T00:01:00Z""#, "timestamp"),
        ("google.protobuf.Int64Value", b"\x0a\x00", "0", "int"),
        ("google.type.Date", b"\x0a\x07\x08\xe8\x0f\x10\x02\x18\x1d", r#""2024-02-29""#, "date"),
        ("confluent.type.Decimal", b"\x0a\x07\x0a\x01\x7d\x10\x03\x18\x02", "1.25", "string"),
    ] {
        let option = r#"[(confluent.field_meta) = {doc: "d"}]"#;
        let schema =
            protobuf(&format!("{imports} message M {{ {kind} v = 1 {option}; }} enum E {{ A = 0; B = 1; }}"), None);
        let json = format!("{{\"v\":{json}}}");
        assert_eq!((decode(&schema, bytes), encode(&schema, &json)), (Ok(json), Ok(bytes.to_vec())), "{kind}");
        assert_eq!(types(&schema), format!("v {proposed}"));
        assert!(decode(&schema, &bytes[..bytes.len() - 1]).is_err(), "{kind}");
    }
}

#[test]
fn protobuf_messages_are_merged_as_the_prost_library_merges_them() {
    use prost_reflect::{DynamicMessage, prost::Message};

    let text = r#"syntax = "proto2"; enum E { A = 0; B = -1; }
        message M { optional sint32 n = 1; repeated fixed32 packed = 2 [packed = true]; repeated E loose = 3;
          optional M inner = 4; map<sint64, M> map = 5; oneof o { string text = 6; M other = 7; }
          optional group G = 8 { repeated string s = 1; } optional double far = 900; }"#;
    let schema = Schema::parse(Format::Protobuf, text, &[], None).unwrap();
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("m.proto"), text).unwrap();
    let pool = protox::Compiler::new([folder.path()]).unwrap().open_file("m.proto").unwrap().descriptor_pool();
    let rewritten = |bytes: &[u8]| {
        DynamicMessage::decode(pool.get_message_by_name("M").unwrap(), bytes).map(|message| message.encode_to_vec())
    };
    let parts = [
        r#"{"n":-7,"far":0.5}"#,
        r#"{"packed":[1,4294967295],"loose":["B",9]}"#,
        r#"{"inner":{"n":1,"packed":[3]},"text":"上海"}"#,
        r#"{"inner":{"text":"a"},"other":{"n":2}}"#,
        r#"{"other":{"far":-1.0},"g":{"s":["x",""]}}"#,
        r#"{"map":{"10":{"n":1},"-2":{}}}"#,
        r#"{"n":0,"map":{"10":{"far":2.0},"9":{}}}"#,
    ];
    let mut parts = Vec::from(parts.map(|json| encode(&schema, json).unwrap()));
    // Numbers that are packed against the schema, and the other way round; then an unknown field and an unknown group.
    parts.push(b"\x1a\x02\x00\x05\x15\x01\0\0\0\x50\x01\x5b\x08\x01\x5c".to_vec());
    for choice in 0..parts.len().pow(3) {
        let bytes = [0, 1, 2].map(|digit| &parts[choice / parts.len().pow(digit) % parts.len()][..]).concat();
        assert_eq!(decode(&schema, &bytes).unwrap(), decode(&schema, &rewritten(&bytes).unwrap()).unwrap());
        for cut in (0..bytes.len()).map(|end| &bytes[..end]) {
            assert_eq!(decode(&schema, cut).is_ok(), rewritten(cut).is_ok(), "{cut:?}");
        }
    }
    let nothing = r#""packed":[],"loose":[],"inner":null,"map":{},"text":null,"other":null,"g":null"#;
    let entries = format!(r#""-2":{{"n":null,{nothing},"far":null}},"10":{{"n":1,{nothing},"far":null}}"#);
    assert_eq!(
        decode(&schema, &[&parts[0][..], &parts[1], &parts[5]].concat()).unwrap(),
        format!(r#"{{"n":-7,"packed":[1,4294967295],"loose":["B",9],"inner":null,"map":{{{entries}}},"#)
            + r#""text":null,"other":null,"g":null,"far":0.5}"#
    );
    assert!(decode(&schema, b"\x0a\x00").unwrap_err().contains("`n` was written as another type"));
    let nested = |depth| {
        let around = |inner: Vec<u8>, _| {
            let mut outer = Vec::new();
            prost_reflect::prost::encoding::bytes::encode(4, &inner, &mut outer);
            outer
        };
        decode(&schema, &(0..depth).fold(Vec::new(), around)).map(drop).map_err(|why| why.contains("100 levels"))
    };
    assert_eq!([100, 101].map(nested), [Ok(()), Err(true)]);
}

#[test]
fn a_protobuf_frame_names_its_message_and_one_of_defaults_is_never_empty() {
    let text = "message A { int32 a = 1; } message B { map<int32, int32> m = 1; message C { int32 c = 1; optional int32 d = 2; } }";
    for (message, json, bytes) in [
        (None, r#"{"a":1}"#, &b"\0\0\0\0\x09\0\x08\x01"[..]),
        (Some("B.C"), r#"{"c":0,"d":null}"#, b"\0\0\0\0\x09\x04\x02\x02"),
    ] {
        let (schema, mut framed, mut read) = (protobuf(text, message), Vec::new(), Vec::new());
        schema.encode(Some(9), json.as_bytes(), &mut framed).unwrap();
        protobuf(text, None).decode_framed(weir_schemas::frame(bytes).unwrap().1, &mut read).unwrap();
        assert_eq!((&framed[..], &read[..]), (bytes, json.as_bytes()));
        let bare = encode(&schema, json).unwrap();
        assert!(!bare.is_empty() && decode(&schema, &bare).unwrap() == json);
    }
}

#[test]
fn a_value_that_would_lose_something_is_refused() {
    let decimal = json!({"type": "bytes", "logicalType": "decimal", "precision": 4, "scale": 2});
    let avro = avro(json!({"n": ["null", "int"], "d": ["null", decimal], "s": "string"}));
    let protobuf =
        protobuf("message M { uint32 n = 1; repeated int32 r = 2; oneof o { bool a = 3; bool b = 4; } }", None);
    for (schema, json, words) in [
        (&avro, r#"{"n":2147483648,"s":""}"#, "in `n`: 2147483648 is no int of 32 bits"),
        (&avro, r#"{"d":1.005,"s":""}"#, "is no decimal(4,2)"),
        (&avro, r#"{"d":100.00,"s":""}"#, "is no decimal(4,2)"),
        (&avro, r#"{"s":null}"#, "in `s`: it is null"),
        (&avro, r#"{"s":"","x":1}"#, "no field `x`"),
        (&protobuf, r#"{"n":-1}"#, "is no unsigned int"),
        (&protobuf, r#"{"n":null}"#, "make the field `optional`"),
        (&protobuf, r#"{"r":[null]}"#, "no null in an array"),
        (&protobuf, r#"{"a":true,"b":false}"#, "two fields of the oneof"),
    ] {
        let refusal = encode(schema, json).unwrap_err();
        assert!(refusal.contains(words), "{json}: {refusal}");
    }
}

fn schema_of(mut options: Value, columns: &[(&str, &str)]) -> Result<Schema, String> {
    (options["stream"], options["connection"]) = (json!("t"), json!("kafka"));
    let columns =
        Vec::from_iter(columns.iter().map(|(name, kind)| Column { name: (*name).into(), kind: kind.parse().unwrap() }));
    let schema = OutputSchema::of(&serde_json::from_value::<Output>(options).unwrap(), &columns);
    schema.map(|it| it.unwrap().schema).map_err(|problem| problem.to_string())
}

#[test]
fn the_schema_that_is_made_from_columns_gives_them_back() {
    let columns = [
        ("d", "decimal(12,2)"),
        ("j", "json"),
        ("Row", "row<at timestamp, r row<day date>>"),
        ("m", "map<array<float>>"),
    ];
    let schema = schema_of(json!({"format": "avro"}), &columns).unwrap();
    assert_eq!(types(&schema), columns.map(|(name, kind)| format!("{name} {kind}")).join(", "));
    let json =
        r#"{"d":0.00,"j":"text","Row":{"at":"2024-03-01T08:00:00+08:00","r":{"day":null}},"m":{"k":[1.5,null]}}"#;
    assert_eq!(decode(&schema, &encode(&schema, json).unwrap()).unwrap(), json.replace("08:00:00+08:00", "00:00:00Z"));
}

#[test]
fn an_output_that_cannot_fit_its_schema_says_why() {
    let given = json!({"format": "avro", "schema": record(json!({"n": "long"}))});
    let proto = |text: &str| json!({"format": "protobuf", "schema": text});
    for (options, columns, words) in [
        (json!({"format": "avro"}), &[("城市", "string")][..], "Avro cannot name a field `城市`"),
        (json!({"format": "protobuf"}), &[], "needs a schema"),
        (json!({"format": "avr"}), &[], "avro"),
        (json!({"subject": "s"}), &[], "an option of `avro` and `protobuf`"),
        (given.clone(), &[("n", "float")], "the column `n` is a float"),
        (given.clone(), &[("n", "int"), ("x", "int")], "no field for the column `x`"),
        (given, &[], "no column fills the field `n`"),
        (proto("message M {\n  optional int n = 1; }"), &[], ":2:12: name 'int' is not defined"),
        (proto("import \"Cargo.toml\";"), &[], "not found"),
    ] {
        let refusal = schema_of(options, columns).err().unwrap();
        assert!(refusal.contains(words), "{refusal}");
    }
}

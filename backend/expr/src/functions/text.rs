//! Functions that measure, join and rewrite text. They count characters (code points), not bytes.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, StringArray},
    buffer::OffsetBuffer,
};
use weir_model::message::message;

use super::{Scalar, function, operator, substrings::prefix};
use crate::{
    Tree,
    eval::{Kernel, Out, Outcome, Row, by_row_with_nulls, text_bytes, vectorized},
};

pub fn all() -> Vec<Scalar> {
    vec![
        operator("a || b", "||(a: string, b: string) -> string", "Both, joined; null if either is.")
            .example("'No. ' || 7", "No. 7")
            .mysql("It means `or`.")
            .rows(|row, out| out.put(row.text(0)).and_then(|()| out.put(row.text(1)))),
        function("concat(s...: string) -> string", "All that are not null, joined.")
            .example("concat('a', null, 1)", "a1")
            .mysql("Null if any is null, as on Flink.")
            .fixed(by_row_with_nulls(|row, out| join(row, 0, "", out))),
        function("concat_ws(separator: string, s...: string) -> string", "All that are not null, with a separator.")
            .example("concat_ws('-', 'a', null, 'b')", "a-b")
            .fixed(by_row_with_nulls(|row, out| if row.is_null(0) { Ok(()) } else { join(row, 1, row.text(0), out) })),
        function("length(s: string) -> int", "The number of characters.")
            .alias(&["char_length", "character_length"])
            .example("length('杭州')", "2")
            .mysql("`length` counts bytes.")
            .rows(|row, out| out.put(row.text(0).chars().count())),
        function("octet_length(s: string) -> int", "The number of bytes in UTF-8.")
            .example("octet_length('杭州')", "6")
            .rows(|row, out| out.put(row.text(0).len())),
        function("bit_length(s: string) -> int", "The number of bits in UTF-8.")
            .example("bit_length('a')", "8")
            .rows(|row, out| out.put(row.text(0).len() * 8)),
        function("upper(s: string) -> string", "In capital letters.")
            .alias(&["ucase"])
            .example("upper('Straße')", "STRASSE")
            .fixed(recase(u8::to_ascii_uppercase, str::to_uppercase)),
        function("lower(s: string) -> string", "In small letters.")
            .alias(&["lcase"])
            .example("lower('ABC')", "abc")
            .fixed(recase(u8::to_ascii_lowercase, str::to_lowercase)),
        function("initcap(s: string) -> string", "Each word with a capital, and then small letters.")
            .example("initcap('new YORK')", "New York")
            .rows(initcap),
        function("reverse(s: string) -> string", "From the last character to the first.")
            .example("reverse('abc')", "cba")
            .rows(|row, out| out.put(row.text(0).chars().rev().collect::<String>())),
        function("repeat(s: string, count: int) -> string", "So many times.").example("repeat('ab', 2)", "abab").rows(
            |row, out| {
                let count = row.int(1).max(0) as usize;
                out.expect(row.text(0).len().saturating_mul(count))?;
                out.put(row.text(0).repeat(count))
            },
        ),
        function("space(count: int) -> string", "So many spaces.")
            .example("length(space(3))", "3")
            .rule(|operands, zone| crate::call("repeat", [vec![Tree::text(" ")], operands].concat(), zone)),
        function(
            "lpad(s: string, width: int, fill?: string) -> string",
            "Filled on the left to a width, or cut to it.",
        )
        .example("lpad(7, 3, '0')", "007")
        .rows(|row, out| pad(row, true, out)),
        function(
            "rpad(s: string, width: int, fill?: string) -> string",
            "Filled on the right to a width, or cut to it.",
        )
        .example("rpad('ab', 5, '.')", "ab...")
        .rows(|row, out| pad(row, false, out)),
        function("replace(s: string, old: string, new: string) -> string", "With `new` for each `old`.")
            .example("replace('a-b-c', '-', '')", "abc")
            .rows(replace),
        function(
            "translate(s: string, from: string, to: string) -> string",
            "Each character of `from` becomes that of `to`, or goes.",
        )
        .example("translate('1,234.5', ',.', ' ,')", "1 234,5")
        .rows(translate),
        function("ascii(s: string) -> int", "The code point of the first character, or 0.")
            .example("ascii('杭')", "26477")
            .mysql("The first byte.")
            .rows(|row, out| out.put(row.text(0).chars().next().map_or(0, u32::from))),
        function("chr(code: int) -> string", "The character with a code point.").example("chr(65)", "A").rows(
            |row, out| {
                let sign = u32::try_from(row.int(0)).ok().and_then(char::from_u32);
                out.put(sign.ok_or_else(|| message!("character-code-invalid", code = row.int(0)))?)
            },
        ),
        function("strcmp(a: string, b: string) -> int", "-1, 0 or 1, as `a` is less, equal or greater.")
            .example("strcmp('a', 'b')", "-1")
            .rows(|row, out| out.put(row.text(0).cmp(row.text(1)) as i32)),
        function("levenshtein(a: string, b: string) -> int", "How many characters must be added, removed or replaced.")
            .example("levenshtein('kitten', 'sitting')", "3")
            .rows(|row, out| {
                out.spend(row.text(0).len().saturating_mul(row.text(1).len()))?;
                out.put(strsim::levenshtein(row.text(0), row.text(1)))
            }),
        function("elt(n: int, s...: string) -> string", "The `n`th of the others, or null.")
            .example("elt(2, 'a', 'b')", "b")
            .fixed(by_row_with_nulls(|row, out| {
                out.put(
                    usize::try_from(row.int(0)).ok().filter(|at| (1..row.count()).contains(at)).map(|at| row.cell(at)),
                )
            })),
        function("field(x: string, s...: string) -> int", "The place of `x` among the others, or 0.")
            .example("field('b', 'a', 'b')", "2")
            .fixed(by_row_with_nulls(|row, out| {
                out.put((1..row.count()).find(|at| !row.is_null(0) && row.cell(*at) == row.cell(0)).unwrap_or(0))
            })),
        function("is_digit(s: string) -> bool", "Whether it is digits only; false for null.")
            .example("is_digit('12a')", "false")
            .fixed(holds(|text| text.bytes().all(|byte| byte.is_ascii_digit()))),
        function("is_alpha(s: string) -> bool", "Whether it is letters only; false for null.")
            .example("is_alpha('杭州')", "true")
            .fixed(holds(|text| text.chars().all(char::is_alphabetic))),
        function("is_decimal(s: string) -> bool", "Whether it is a number; false for null.")
            .example("is_decimal('-1.5')", "true")
            .fixed(holds(|text| text.trim().parse().is_ok_and(f64::is_finite))),
    ]
}

fn holds(test: fn(&str) -> bool) -> Kernel {
    by_row_with_nulls(move |row, out| out.put(!row.is_null(0) && !row.text(0).is_empty() && test(row.text(0))))
}

fn join(row: &Row<'_>, first: usize, separator: &str, out: &mut Out) -> Outcome {
    out.put("")?;
    for (count, at) in (first..row.count()).filter(|at| !row.is_null(*at)).enumerate() {
        out.put(if count > 0 { separator } else { "" })?;
        out.put(row.text(at))?;
    }
    Ok(())
}

/// Whether all characters are ASCII, or Chinese and the like (U+3000 to U+9FFF), which have no cases.
fn has_only_ascii_cases(text: &[u8]) -> bool {
    text.iter().fold(true, |all, byte| all & matches!(byte, ..0xc0 | 0xe3..=0xe9))
}

fn recase(ascii: impl Fn(&u8) -> u8 + Copy + Send + Sync + 'static, any: fn(&str) -> String) -> Kernel {
    vectorized(
        move |batch, operands| {
            let (texts, length) = (operands[0].array.as_string::<i32>(), text_bytes(&operands[0].array));
            let first = texts.value_offsets()[0];
            let bytes = &texts.value_data()[first as usize..][..length];
            (has_only_ascii_cases(bytes) && batch.has_room_for(length)).then(|| {
                let offsets = OffsetBuffer::new(texts.value_offsets().iter().map(|offset| offset - first).collect());
                let recased: Vec<u8> = bytes.iter().map(ascii).collect();
                Arc::new(StringArray::new(offsets, recased.into(), texts.nulls().cloned())) as ArrayRef
            })
        },
        move |row, out| out.expect(row.text(0).len()).and_then(|()| out.put(any(row.text(0)))),
    )
}

fn initcap(row: &Row<'_>, out: &mut Out) -> Outcome {
    let mut is_inside = false;
    out.put("")?;
    for sign in row.text(0).chars() {
        match is_inside {
            true => sign.to_lowercase().try_for_each(|sign| out.put(sign))?,
            false => sign.to_uppercase().try_for_each(|sign| out.put(sign))?,
        }
        is_inside = sign.is_alphanumeric();
    }
    Ok(())
}

fn pad(row: &Row<'_>, on_the_left: bool, out: &mut Out) -> Outcome {
    let (width, fill) = (row.int(1).max(0) as usize, row.text_or(2, " "));
    let text = prefix(row.text(0), width);
    let (missing, period) =
        (if fill.is_empty() { 0 } else { width - text.chars().count() }, fill.chars().count().max(1));
    out.expect((missing / period).saturating_mul(fill.len()))?;
    let padding = fill.repeat(missing / period) + prefix(fill, missing % period);
    let parts = if on_the_left { [&padding, text] } else { [text, &padding] };
    parts.into_iter().try_for_each(|part: &str| out.put(part))
}

fn replace(row: &Row<'_>, out: &mut Out) -> Outcome {
    let (text, old, new) = (row.text(0), row.text(1), row.text(2));
    if old.is_empty() {
        return out.put(text);
    }
    if new.len() > old.len() {
        out.expect(text.matches(old).count().saturating_mul(new.len() - old.len()).saturating_add(text.len()))?;
    }
    super::substrings::parts(text, old)
        .enumerate()
        .try_for_each(|(at, part)| out.put(if at > 0 { new } else { "" }).and_then(|()| out.put(part)))
}

fn translate(row: &Row<'_>, out: &mut Out) -> Outcome {
    let (text, from, to) = (row.text(0), row.text(1), row.text(2));
    out.spend(text.len().saturating_mul(from.len()))?;
    out.put("")?;
    text.chars().try_for_each(|sign| match from.chars().position(|known| known == sign) {
        Some(at) => out.put(to.chars().nth(at)),
        None => out.put(sign),
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_characters_that_recasing_passes_over_have_no_cases() {
        let passed = ('\u{80}'..=char::MAX).map(String::from).filter(|it| super::has_only_ascii_cases(it.as_bytes()));
        let text: String = passed.collect();
        assert_eq!((text.chars().count(), text.to_uppercase(), text.to_lowercase()), (0x7000, text.clone(), text));
    }
}

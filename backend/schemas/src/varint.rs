//! Signed numbers in zigzag form, seven bits to a byte, as Avro and Confluent's frames have them.

use prost_reflect::prost::encoding::{decode_varint, encode_varint};
use weir_model::message::{Message, message};

#[cold]
pub fn cut_off() -> Message {
    message!("message-ends-early")
}

#[inline(always)]
pub fn read(bytes: &mut &[u8]) -> Result<i64, Message> {
    decode_varint(bytes).map(signed).map_err(|_| cut_off())
}

pub fn write(number: i64, out: &mut Vec<u8>) {
    encode_varint(zigzag(number), out);
}

#[inline(always)]
pub fn signed(zigzag: u64) -> i64 {
    (zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed()
}

pub fn zigzag(number: i64) -> u64 {
    ((number << 1) ^ (number >> 63)).cast_unsigned()
}

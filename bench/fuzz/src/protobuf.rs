//! Mutates a field deep inside a protobuf message. A blind mutation nearly always breaks a length around it.

use prost::encoding::{self, DecodeContext, WireType};

/// How much one mutation may add.
const ROOM: usize = 64;

/// `dice` chooses the way down through the strings and messages; libFuzzer mutates where it ends.
pub fn mutate(message: &[u8], dice: u32) -> Vec<u8> {
    let fields = delimited_fields(message);
    let choices = fields.len() as u32 + 1;
    let Some((before, inside, after)) = fields.get((dice % choices) as usize) else {
        let mut buffer = [message, &[0; ROOM]].concat();
        let size = libfuzzer_sys::fuzzer_mutate(&mut buffer, message.len(), message.len() + ROOM);
        buffer.truncate(size);
        return buffer;
    };
    let (mut changed, inside) = (before.to_vec(), mutate(inside, dice / choices));
    encoding::encode_varint(inside.len() as u64, &mut changed);
    [&changed, &inside[..], after].concat()
}

/// For each, all that stands before its length, its content, and the rest.
fn delimited_fields(message: &[u8]) -> Vec<(&[u8], &[u8], &[u8])> {
    let (mut fields, mut rest) = (Vec::new(), message);
    while let Ok((tag, kind)) = encoding::decode_key(&mut rest) {
        let mut field = rest;
        if encoding::skip_field(kind, tag, &mut rest, DecodeContext::default()).is_err() {
            break;
        }
        let before = &message[..message.len() - field.len()];
        if let (WireType::LengthDelimited, Ok(length)) = (kind, encoding::decode_varint(&mut field)) {
            fields.push((before, &field[..length as usize], rest));
        }
    }
    fields
}

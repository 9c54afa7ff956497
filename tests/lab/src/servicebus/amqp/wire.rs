//! AMQP 1.0 frames and messages, as plain values.
//!
//! The broker works at this level, and not through a library's acceptor, so that it shares no
//! protocol logic with the client that it tests and can refuse links as the service does.

use std::io;

use bytes::{Buf, BytesMut};
use serde_amqp::{
    Value,
    described::Described,
    descriptor::Descriptor,
    primitives::{OrderedMap, Symbol},
};

pub const SASL_HEADER: &[u8; 8] = b"AMQP\x03\x01\x00\x00";
pub const AMQP_HEADER: &[u8; 8] = b"AMQP\x00\x01\x00\x00";

/// The descriptor codes of the specification.
pub mod code {
    pub const OPEN: u64 = 0x10;
    pub const BEGIN: u64 = 0x11;
    pub const ATTACH: u64 = 0x12;
    pub const FLOW: u64 = 0x13;
    pub const TRANSFER: u64 = 0x14;
    pub const DISPOSITION: u64 = 0x15;
    pub const DETACH: u64 = 0x16;
    pub const END: u64 = 0x17;
    pub const CLOSE: u64 = 0x18;
    pub const ERROR: u64 = 0x1d;
    pub const ACCEPTED: u64 = 0x24;
    pub const SASL_MECHANISMS: u64 = 0x40;
    pub const SASL_INIT: u64 = 0x41;
    pub const SASL_OUTCOME: u64 = 0x44;
    pub const HEADER: u64 = 0x70;
    pub const MESSAGE_ANNOTATIONS: u64 = 0x72;
    pub const PROPERTIES: u64 = 0x73;
    pub const APPLICATION_PROPERTIES: u64 = 0x74;
    pub const DATA: u64 = 0x75;
    pub const VALUE: u64 = 0x77;
}

/// A described list, padded with nulls to its full length as some clients require.
pub fn composite(code: u64, mut fields: Vec<Value>) -> Value {
    let length = match code {
        code::OPEN => 10,
        code::BEGIN => 8,
        code::ATTACH => 14,
        code::FLOW | code::TRANSFER => 11,
        code::DISPOSITION => 6,
        code::DETACH | code::ERROR => 3,
        code::SASL_OUTCOME => 2,
        code::HEADER => 5,
        code::PROPERTIES => 13,
        _ => fields.len(),
    };
    fields.resize(length, Value::Null);
    described(code, Value::List(fields))
}

pub fn described(code: u64, value: Value) -> Value {
    let descriptor = Descriptor::Code(code);
    Value::Described(Box::new(Described { descriptor, value }))
}

pub fn symbol(name: &str) -> Value {
    Value::Symbol(Symbol::from(name))
}

pub fn binary(bytes: Vec<u8>) -> Value {
    Value::Binary(bytes.into())
}

pub fn map(entries: impl IntoIterator<Item = (Value, Value)>) -> Value {
    Value::Map(OrderedMap::from_iter(entries))
}

pub fn error(condition: &str, description: &str) -> Value {
    composite(code::ERROR, vec![symbol(condition), description.into()])
}

pub fn encode(values: &[Value]) -> Vec<u8> {
    let encoded = values.iter().map(serde_amqp::to_vec);
    let parts: Result<Vec<_>, _> = encoded.collect();
    parts.expect("values that can be encoded").concat()
}

/// Reads one described value from the front of `bytes`.
pub fn decode(bytes: &mut &[u8]) -> io::Result<(u64, Value)> {
    match serde_amqp::from_reader(bytes).map_err(io::Error::other)? {
        Value::Described(described) => match *described {
            Described { descriptor: Descriptor::Code(code), value } => Ok((code, value)),
            _ => Err(io::Error::other("a descriptor by name")),
        },
        _ => Err(io::Error::other("a value without a descriptor")),
    }
}

/// Lenient access to values, where anything absent reads as null.
pub trait Fields {
    fn at(&self, index: usize) -> &Value;
    fn entry(&self, key: &str) -> &Value;
    fn text(&self) -> &str;
    fn uint(&self) -> Option<u32>;
    fn is_true(&self) -> bool;
}

impl Fields for Value {
    fn at(&self, index: usize) -> &Value {
        match self {
            Value::Described(described) => described.value.at(index),
            Value::List(fields) => fields.get(index).unwrap_or(&Value::Null),
            _ => &Value::Null,
        }
    }

    fn entry(&self, key: &str) -> &Value {
        let Value::Map(map) = self else {
            return &Value::Null;
        };
        let found = map.iter().find(|(name, _)| name.text() == key);
        found.map_or(&Value::Null, |(_, value)| value)
    }

    fn text(&self) -> &str {
        match self {
            Value::String(text) => text,
            Value::Symbol(symbol) => symbol.as_str(),
            _ => "",
        }
    }

    fn uint(&self) -> Option<u32> {
        match self {
            Value::Uint(number) => Some(*number),
            _ => None,
        }
    }

    fn is_true(&self) -> bool {
        *self == Value::Bool(true)
    }
}

pub enum Incoming {
    Header([u8; 8]),
    Heartbeat,
    Frame(Frame),
}

pub struct Frame {
    pub channel: u16,
    pub code: u64,
    pub fields: Value,
    pub payload: Vec<u8>,
}

/// Takes the next header or frame from `buffer`, once all of it has arrived.
pub fn next(buffer: &mut BytesMut) -> io::Result<Option<Incoming>> {
    let Some(&head) = buffer.first_chunk::<8>() else {
        return Ok(None);
    };
    if head.starts_with(b"AMQP") {
        buffer.advance(8);
        return Ok(Some(Incoming::Header(head)));
    }
    let size = (&head[..]).get_u32() as usize;
    if buffer.len() < size {
        return Ok(None);
    }
    let frame = buffer.split_to(size);
    let body = frame.get(usize::from(head[4].max(2)) * 4..);
    let mut body = body.ok_or_else(|| io::Error::other("a frame shorter than its header"))?;
    if body.is_empty() {
        return Ok(Some(Incoming::Heartbeat));
    }
    let (code, fields) = decode(&mut body)?;
    Ok(Some(Incoming::Frame(Frame {
        channel: (&head[6..]).get_u16(),
        code,
        fields,
        payload: body.to_vec(),
    })))
}

pub const HEARTBEAT: [u8; 8] = [0, 0, 0, 8, 2, 0, 0, 0];

pub fn frame(channel: u16, code: u64, fields: Vec<Value>, payload: &[u8]) -> Vec<u8> {
    let body = encode(&[composite(code, fields)]);
    let size = (8 + body.len() + payload.len()) as u32;
    let layout = [2, u8::from(code >= code::SASL_MECHANISMS)];
    [&size.to_be_bytes()[..], &layout, &channel.to_be_bytes(), &body, payload].concat()
}

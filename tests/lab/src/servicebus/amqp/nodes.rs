//! The two nodes that answer requests: `$cbs` for tokens and `$management` for peeks.

use std::{collections::HashMap, io};

use jiff::Timestamp;
use serde_amqp::Value;

use super::wire::{self, Fields, binary, code, composite, described, map, symbol};
use crate::servicebus::{
    access::{covers, path_of},
    entity::{PARTITION_SHIFT, Subqueue},
    message::{Held, State},
    namespace::{Namespace, Operation},
};

pub const CBS: &str = "$cbs";
pub const UNAUTHORIZED: &str = "amqp:unauthorized-access";
const MAX_BATCH: usize = 250;
/// The last millisecond of the year 9999.
const NEVER: i64 = 253_402_300_799_999;

pub struct Refusal {
    status: u16,
    pub condition: &'static str,
    pub description: String,
}

pub fn refuse<T>(status: u16, condition: &'static str, description: &str) -> Result<T, Refusal> {
    Err(Refusal { status, condition, description: description.to_owned() })
}

/// The tokens put on one connection: when each audience's ends.
#[derive(Default)]
pub struct Tokens(HashMap<String, Timestamp>);

impl Tokens {
    /// Until when this connection may use a node, if it may now.
    pub fn authorize(&self, namespace: &Namespace, node: &str) -> Result<Timestamp, Refusal> {
        if node == CBS {
            return Ok(Timestamp::MAX);
        }
        let lower = node.to_ascii_lowercase();
        let ends = lower.match_indices('/').map(|(end, _)| end);
        let audiences = ends.chain([0, lower.len()]).map(|end| &lower[..end]);
        let expires = audiences.filter_map(|audience| self.0.get(audience)).max();
        let Some(&expires) = expires.filter(|expires| **expires > namespace.now()) else {
            return refuse(401, UNAUTHORIZED, "ExpiredToken: No valid token covers this entity.");
        };
        if !namespace.behaviour.listen || namespace.is_denied(node) {
            let why =
                "Unauthorized access. 'Listen' claim(s) are required to perform this operation.";
            return refuse(401, UNAUTHORIZED, why);
        }
        if namespace.broker.find(locate(node).0).is_none() {
            let why = format!("The messaging entity '{node}' could not be found.");
            return refuse(404, "amqp:not-found", &why);
        }
        Ok(expires)
    }

    fn put(&mut self, namespace: &Namespace, request: &Request) -> Result<(), Refusal> {
        let token = request.body.text();
        let kind = request.arguments.entry("type").text();
        let is_signature = token.starts_with("SharedAccessSignature ");
        if kind != "jwt" && !(is_signature && kind == "servicebus.windows.net:sastoken") {
            return refuse(400, "amqp:invalid-field", "The token's type is wrong.");
        }
        let grant = (namespace.verify(token)).or_else(|why| refuse(401, UNAUTHORIZED, why))?;
        let audience = path_of(request.arguments.entry("name").text());
        if !covers(&grant.scope, audience) {
            return refuse(
                401,
                UNAUTHORIZED,
                "InvalidAudience: The token is for another resource.",
            );
        }
        let cut = (namespace.behaviour.token_lifetime).map(|lifetime| namespace.now() + lifetime);
        let expires = cut.map_or(grant.expires, |cut| cut.min(grant.expires));
        self.0.insert(audience.to_ascii_lowercase(), expires);
        Ok(())
    }
}

fn without_suffix<'a>(path: &'a str, suffix: &str) -> Option<&'a str> {
    let (start, end) = path.split_at_checked(path.len().checked_sub(suffix.len())?)?;
    end.eq_ignore_ascii_case(suffix).then_some(start)
}

/// The entity and subqueue that a node belongs to.
fn locate(node: &str) -> (&str, Subqueue) {
    let path = without_suffix(node, "/$management").unwrap_or(node);
    if let Some(entity) = without_suffix(path, "/$Transfer/$DeadLetterQueue") {
        (entity, Subqueue::TransferDeadLetter)
    } else if let Some(entity) = without_suffix(path, "/$DeadLetterQueue") {
        (entity, Subqueue::DeadLetter)
    } else {
        (path, Subqueue::Main)
    }
}

#[derive(Default)]
pub struct Request {
    properties: Value,
    arguments: Value,
    body: Value,
}

impl Request {
    pub fn decode(mut bytes: &[u8]) -> io::Result<Self> {
        let mut request = Self::default();
        while !bytes.is_empty() {
            match wire::decode(&mut bytes)? {
                (code::PROPERTIES, value) => request.properties = value,
                (code::APPLICATION_PROPERTIES, value) => request.arguments = value,
                (code::VALUE, value) => request.body = value,
                _ => {}
            }
        }
        Ok(request)
    }

    pub fn reply_to(&self) -> &str {
        self.properties.at(4).text()
    }
}

/// Carries out a request, logs it, and returns the encoded reply.
pub fn answer(
    namespace: &mut Namespace,
    tokens: &mut Tokens,
    node: &str,
    request: &Request,
) -> Vec<u8> {
    let managed = without_suffix(node, "/$management");
    let (operation, path, outcome) = match (request.arguments.entry("operation").text(), managed) {
        ("put-token", _) if node == CBS => {
            let status = namespace.behaviour.put_token_status;
            let outcome = tokens.put(namespace, request).map(|()| (status, Vec::new()));
            (Operation::PutToken, path_of(request.arguments.entry("name").text()), outcome)
        }
        ("com.microsoft:peek-message", Some(path)) => {
            let outcome = (tokens.authorize(namespace, node))
                .and_then(|_| peek(namespace, node, &request.body))
                .map(|messages| (if messages.is_empty() { 204 } else { 200 }, messages));
            (Operation::Peek, path, outcome)
        }
        _ => {
            let why = "The simulator only takes tokens and peeks.";
            (Operation::Other, node, refuse(501, "amqp:not-implemented", why))
        }
    };
    // The two nodes spell the same properties differently.
    let [status_key, description_key, condition_key] = match node {
        CBS => ["status-code", "status-description", "error-condition"],
        _ => ["statusCode", "statusDescription", "errorCondition"],
    };
    let (status, description, condition, messages) = match outcome {
        Ok((status, messages)) => (status, "OK".to_owned(), None, messages),
        Err(no) => (no.status, no.description, Some(no.condition), Vec::new()),
    };
    let charged = operation == Operation::Peek && condition.is_none();
    let credits = if charged { messages.len().max(1) as u32 } else { 0 };
    let mut arguments = vec![
        (status_key.into(), Value::Int(status.into())),
        (description_key.into(), description.into()),
    ];
    arguments.extend(condition.map(|condition| (condition_key.into(), symbol(condition))));
    let body = if messages.is_empty() {
        Value::Null
    } else {
        let wrap = |message| map([("message".into(), binary(message))]);
        map([("messages".into(), Value::List(messages.into_iter().map(wrap).collect()))])
    };
    let mut properties = vec![Value::Null; 5];
    properties.push(request.properties.at(0).clone());
    let reply = wire::encode(&[
        composite(code::PROPERTIES, properties),
        described(code::APPLICATION_PROPERTIES, map(arguments)),
        described(code::VALUE, body),
    ]);
    namespace.log(operation, path, status, (credits, reply.len()));
    reply
}

fn peek(namespace: &mut Namespace, node: &str, body: &Value) -> Result<Vec<Vec<u8>>, Refusal> {
    let (&Value::Long(from), &Value::Int(count @ 1..)) =
        (body.entry("from-sequence-number"), body.entry("message-count"))
    else {
        let why = "from-sequence-number must be a long and message-count a positive int.";
        return refuse(400, "com.microsoft:argument-error", why);
    };
    let now = namespace.now();
    let (path, subqueue) = locate(node);
    let Namespace { broker, behaviour, random, .. } = namespace;
    let entity = broker.entity(path);
    if entity.settings.forward_to.is_some() && subqueue == Subqueue::Main {
        let why = "Cannot create a message browser on an entity with auto-forwarding enabled.";
        return refuse(400, "amqp:not-allowed", why);
    }
    if matches!(entity.settings.status, "Disabled" | "ReceiveDisabled") {
        return refuse(403, "com.microsoft:entity-disabled", "The messaging entity is disabled.");
    }
    entity.accessed = Some(now);

    let held = entity.held(subqueue);
    // A partitioned entity answers from whichever one partition is first to reply.
    let mut starts = Vec::new();
    let mut next = if behaviour.ignore_sequence_number { 0 } else { from };
    while let Some((&start, _)) = held.range(next..).next() {
        next = ((start >> PARTITION_SHIFT) + 1) << PARTITION_SHIFT;
        starts.push(start..next);
    }
    let mut count = MAX_BATCH.min(count as usize);
    if behaviour.short_batches {
        count = random.usize(1..=count);
    }
    let (mut messages, mut bytes) = (Vec::new(), 0);
    let partition = random.choice(starts).unwrap_or(0..0);
    for (_, message) in held.range(partition).take(count) {
        let encoded = encode(message, behaviour.keep_scheduled_state);
        bytes += encoded.len();
        messages.push(encoded);
        if behaviour.peek_bytes.is_some_and(|limit| bytes >= limit) {
            break;
        }
    }
    if !namespace.spend(messages.len().max(1) as u32) {
        let why = "The request was terminated because the entity is being throttled. Error code: 50009. Please wait 2 seconds and try again.";
        return refuse(503, "com.microsoft:server-busy", why);
    }
    Ok(messages)
}

fn encode(held: &Held, keep_scheduled_state: bool) -> Vec<u8> {
    let message = &held.message;
    let time = |milliseconds: i64| Value::Timestamp(milliseconds.into());
    let enqueued = held.enqueued.as_millisecond();
    let expires = held.expires.map_or(NEVER, |at| at.as_millisecond());
    // The header's field holds 49 days at most; the absolute time has the truth.
    let time_to_live = u32::try_from(expires - enqueued).unwrap_or(u32::MAX);
    let header = vec![
        Value::Null,
        Value::Null,
        time_to_live.into(),
        Value::Null,
        held.delivery_count.into(),
    ];

    let state = match held.state {
        State::Deferred => 1,
        State::Scheduled => 2,
        State::Active if keep_scheduled_state && message.scheduled.is_some() => 2,
        State::Active => 0,
    };
    let cause = held.dead_letter.as_deref().cloned().unwrap_or_default();
    let annotations = [
        ("x-opt-enqueued-time", Some(time(enqueued))),
        ("x-opt-sequence-number", Some(Value::Long(held.sequence))),
        ("x-opt-message-state", Some(Value::Int(state))),
        ("x-opt-scheduled-enqueue-time", message.scheduled.map(|due| time(due.as_millisecond()))),
        ("x-opt-deadletter-source", cause.source.map(Value::from)),
    ];
    let annotations =
        (annotations.into_iter()).filter_map(|(key, value)| Some((symbol(key), value?)));

    let mut properties = vec![Value::Null; 8];
    properties[0] = held.id().into();
    properties.extend([time(expires), time(enqueued)]);

    let own = (message.properties.iter()).map(|(key, value)| (key.as_str().into(), value.clone()));
    let stamped =
        [("DeadLetterReason", cause.reason), ("DeadLetterErrorDescription", cause.description)];
    let stamped =
        (stamped.into_iter()).filter_map(|(key, value)| Some((key.into(), value?.into())));
    let application: Vec<_> = own.chain(stamped).collect();

    let mut body = vec![0; message.body_size.max(message.body.len())];
    body[..message.body.len()].copy_from_slice(&message.body);

    let mut sections = vec![
        composite(code::HEADER, header),
        described(code::MESSAGE_ANNOTATIONS, map(annotations)),
        composite(code::PROPERTIES, properties),
    ];
    if !application.is_empty() {
        sections.push(described(code::APPLICATION_PROPERTIES, map(application)));
    }
    sections.push(described(code::DATA, binary(body)));
    wire::encode(&sections)
}

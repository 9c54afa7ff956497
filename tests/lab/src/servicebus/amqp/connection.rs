//! One AMQP connection's sessions and links. Frames go in and frames come out; it does no I/O.

use std::{
    collections::{BTreeMap, VecDeque},
    io,
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use serde_amqp::{Value, primitives::Array};
use tokio::time::Instant;

use super::{
    nodes::{self, CBS, Refusal, Request, Tokens},
    wire::{self, Fields, Frame, Incoming, code, composite, symbol},
};
use crate::servicebus::{
    access::path_of,
    namespace::{Namespace, Shared},
};

const MAX_FRAME: u32 = 65_536;
/// Room in a frame for its header and the transfer's fields.
const TRANSFER_OVERHEAD: usize = 64;
/// Granted as window and as credit, so that neither needs topping up.
const PLENTY: u32 = i32::MAX as u32;
const FORCED: &str = "amqp:link:detach-forced";

#[derive(Default)]
struct Session {
    transfers_in: u32,
    transfers_out: u32,
    deliveries_out: u32,
}

struct Link {
    node: String,
    /// The client's own address, on a link that carries replies to it.
    reply_address: Option<String>,
    authorized_until: Timestamp,
    last_used: Timestamp,
    /// The request being received, and the delivery to settle once it is whole.
    request: Vec<u8>,
    unsettled: Option<u32>,
    replies: VecDeque<Vec<u8>>,
    delivered: u32,
    credit: u32,
}

pub struct Connection {
    shared: Arc<Shared>,
    /// The broker answers on the client's own channel and handle numbers.
    sessions: BTreeMap<u16, Session>,
    links: BTreeMap<(u16, u32), Link>,
    tokens: Tokens,
    max_frame: u32,
    heartbeat: Option<(Duration, Instant)>,
    last_linked: Timestamp,
    pub output: Vec<u8>,
    pub closed: bool,
}

impl Connection {
    pub fn new(shared: Arc<Shared>) -> Self {
        let last_linked = {
            let mut namespace = shared.lock();
            namespace.connections += 1;
            namespace.now()
        };
        Self {
            shared,
            sessions: BTreeMap::new(),
            links: BTreeMap::new(),
            tokens: Tokens::default(),
            max_frame: MAX_FRAME,
            heartbeat: None,
            last_linked,
            output: Vec::new(),
            closed: false,
        }
    }

    /// Runs one step against the namespace, keeping its count of open links.
    fn step<T>(&mut self, step: impl FnOnce(&mut Self, &mut Namespace) -> T) -> T {
        let shared = self.shared.clone();
        let mut namespace = shared.lock();
        namespace.open_links -= self.links.len();
        let result = step(self, &mut namespace);
        namespace.open_links += self.links.len();
        result
    }

    fn send(&mut self, channel: u16, code: u64, fields: Vec<Value>) {
        self.output.extend(wire::frame(channel, code, fields, &[]));
    }

    pub fn receive(&mut self, incoming: Incoming) -> io::Result<()> {
        match incoming {
            Incoming::Header(header) if header == *wire::SASL_HEADER => {
                self.output.extend(header);
                let offered = ["MSSBCBS", "ANONYMOUS"].map(symbol).to_vec();
                self.send(0, code::SASL_MECHANISMS, vec![Value::Array(Array(offered))]);
            }
            Incoming::Header(_) => self.output.extend(wire::AMQP_HEADER),
            Incoming::Heartbeat => {}
            Incoming::Frame(frame) => {
                self.step(|this, namespace| this.on_frame(namespace, frame))?
            }
        }
        Ok(())
    }

    fn on_frame(&mut self, namespace: &mut Namespace, frame: Frame) -> io::Result<()> {
        let (channel, fields) = (frame.channel, &frame.fields);
        let key = |index| (channel, fields.at(index).uint().unwrap_or_default());
        match frame.code {
            code::SASL_INIT => {
                let accepted = matches!(fields.at(0).text(), "MSSBCBS" | "ANONYMOUS");
                self.send(0, code::SASL_OUTCOME, vec![u8::from(!accepted).into()]);
                self.closed = !accepted;
            }
            code::OPEN => {
                self.max_frame = fields.at(2).uint().unwrap_or(MAX_FRAME).min(MAX_FRAME);
                let idle = fields.at(4).uint().filter(|idle| *idle > 0);
                self.heartbeat =
                    idle.map(|ms| (Duration::from_millis(ms.into()) / 2, Instant::now()));
                let open = vec![
                    "simulated".into(),
                    Value::Null,
                    MAX_FRAME.into(),
                    4999_u16.into(),
                    240_000_u32.into(),
                ];
                self.send(0, code::OPEN, open);
            }
            code::BEGIN => {
                let transfers_in = fields.at(1).uint().unwrap_or_default();
                let session = Session { transfers_in, ..Session::default() };
                self.sessions.insert(channel, session);
                let begin = vec![
                    channel.into(),
                    0_u32.into(),
                    PLENTY.into(),
                    PLENTY.into(),
                    u32::MAX.into(),
                ];
                self.send(channel, code::BEGIN, begin);
            }
            code::ATTACH => self.attach(namespace, key(1), fields),
            code::FLOW => {
                if let (Some(credit), Some(link)) =
                    (fields.at(6).uint(), self.links.get_mut(&key(4)))
                {
                    let seen = fields.at(5).uint().unwrap_or_default();
                    link.credit = credit.saturating_sub(link.delivered.wrapping_sub(seen));
                    self.deliver(key(4));
                }
            }
            code::TRANSFER => self.transfer(namespace, key(0), &frame)?,
            // A link that is gone was closed by the broker, and this is the client's answer.
            code::DETACH if self.links.remove(&key(0)).is_some() => {
                self.send(
                    channel,
                    code::DETACH,
                    vec![key(0).1.into(), fields.at(1).is_true().into()],
                );
            }
            code::END => {
                self.sessions.remove(&channel);
                self.links.retain(|key, _| key.0 != channel);
                self.send(channel, code::END, vec![Value::Null]);
            }
            code::CLOSE => self.close(Value::Null),
            _ => {}
        }
        Ok(())
    }

    fn attach(&mut self, namespace: &mut Namespace, key: (u16, u32), fields: &Value) {
        let client_receives = fields.at(2).is_true();
        let (source, target) = (fields.at(5), fields.at(6));
        let node = path_of(if client_receives { source } else { target }.at(0).text());
        namespace.attached.push(node.to_owned());
        let admitted = if self.links.len() < namespace.behaviour.max_links {
            self.tokens.authorize(namespace, node)
        } else {
            nodes::refuse(403, "amqp:resource-limit-exceeded", "Cannot allocate more handles.")
        };
        // A link is refused by attaching it to nothing and then closing it.
        let terminus = |asked: &Value| admitted.as_ref().map_or(Value::Null, |_| asked.clone());
        let attach = vec![
            fields.at(0).clone(),
            key.1.into(),
            (!client_receives).into(),
            fields.at(3).clone(),
            fields.at(4).clone(),
            terminus(source),
            terminus(target),
            Value::Null,
            Value::Null,
            if client_receives { 0_u32.into() } else { Value::Null },
        ];
        self.send(key.0, code::ATTACH, attach);
        let authorized_until = match admitted {
            Ok(until) => until,
            Err(refusal) => return self.detach(key, &refusal),
        };
        let link = Link {
            node: node.to_owned(),
            reply_address: client_receives.then(|| target.at(0).text().to_owned()),
            authorized_until,
            last_used: namespace.now(),
            request: Vec::new(),
            unsettled: None,
            replies: VecDeque::new(),
            delivered: 0,
            credit: 0,
        };
        self.links.insert(key, link);
        if !client_receives {
            let session = self.sessions.entry(key.0).or_default();
            let sent = fields.at(9).uint().unwrap_or_default();
            let flow =
                [session.transfers_in, PLENTY, session.transfers_out, PLENTY, key.1, sent, PLENTY];
            self.send(key.0, code::FLOW, flow.map(Value::from).to_vec());
        }
    }

    fn transfer(
        &mut self,
        namespace: &mut Namespace,
        key: (u16, u32),
        frame: &Frame,
    ) -> io::Result<()> {
        let session = self.sessions.entry(key.0).or_default();
        session.transfers_in = session.transfers_in.wrapping_add(1);
        let Some(link) = self.links.get_mut(&key) else {
            return Ok(());
        };
        if link.request.is_empty() && !frame.fields.at(4).is_true() {
            link.unsettled = frame.fields.at(1).uint();
        }
        link.request.extend(&frame.payload);
        if frame.fields.at(5).is_true() {
            return Ok(());
        }
        link.last_used = namespace.now();
        let request = Request::decode(&std::mem::take(&mut link.request))?;
        let node = link.node.clone();
        if let Some(delivery) = link.unsettled.take() {
            let accepted = composite(code::ACCEPTED, Vec::new());
            let disposition =
                vec![true.into(), delivery.into(), Value::Null, true.into(), accepted];
            self.send(key.0, code::DISPOSITION, disposition);
        }
        let reply = nodes::answer(namespace, &mut self.tokens, &node, &request);
        let reply_to = request.reply_to();
        let back = self.links.iter_mut().find(|(other, link)| match &link.reply_address {
            Some(_) if reply_to.is_empty() => other.0 == key.0 && link.node == node,
            Some(address) => address == reply_to && link.node == node,
            None => false,
        });
        if let Some((&back, link)) = back {
            link.last_used = namespace.now();
            link.replies.push_back(reply);
            self.deliver(back);
        }
        Ok(())
    }

    /// Sends the replies that a link has credit for.
    fn deliver(&mut self, key: (u16, u32)) {
        let link = self.links.get_mut(&key).expect("an attached link");
        let session = self.sessions.entry(key.0).or_default();
        while link.credit > 0
            && let Some(reply) = link.replies.pop_front()
        {
            let delivery = session.deliveries_out;
            let mut parts = reply.chunks(self.max_frame as usize - TRANSFER_OVERHEAD).peekable();
            while let Some(part) = parts.next() {
                let tag = wire::binary(delivery.to_be_bytes().to_vec());
                let more = parts.peek().is_some();
                let fields = vec![
                    key.1.into(),
                    delivery.into(),
                    tag,
                    0_u32.into(),
                    true.into(),
                    more.into(),
                ];
                self.output.extend(wire::frame(key.0, code::TRANSFER, fields, part));
                session.transfers_out += 1;
            }
            session.deliveries_out += 1;
            link.delivered += 1;
            link.credit -= 1;
        }
    }

    fn detach(&mut self, key: (u16, u32), why: &Refusal) {
        self.links.remove(&key);
        let error = wire::error(why.condition, &why.description);
        self.send(key.0, code::DETACH, vec![key.1.into(), true.into(), error]);
    }

    fn close(&mut self, error: Value) {
        self.send(0, code::CLOSE, vec![error]);
        self.closed = true;
    }

    /// Closes what has gone idle or outlived its token, and sends heartbeats.
    pub fn tick(&mut self) {
        if let Some((every, last)) = &mut self.heartbeat
            && last.elapsed() >= *every
        {
            *last = Instant::now();
            self.output.extend(wire::HEARTBEAT);
        }
        self.step(|this, namespace| {
            let (now, idle) = (namespace.now(), namespace.behaviour.idle_link);
            let idle_since = now - idle;
            let mut ended = Vec::new();
            for (key, link) in this.links.iter_mut().filter(|(_, link)| link.node != CBS) {
                this.last_linked = now;
                let renewed = if link.last_used <= idle_since {
                    nodes::refuse(408, FORCED, "The link was idle for too long.")
                } else if link.authorized_until <= now {
                    this.tokens.authorize(namespace, &link.node)
                } else {
                    continue;
                };
                match renewed {
                    Ok(until) => link.authorized_until = until,
                    Err(why) => ended.push((*key, why)),
                }
            }
            for (key, why) in ended {
                this.detach(key, &why);
            }
            if this.last_linked + idle / 2 <= now {
                let why = "The connection had no active link for too long.";
                this.close(wire::error("amqp:connection:forced", why));
            }
        });
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let mut namespace = self.shared.lock();
        namespace.connections -= 1;
        namespace.open_links -= self.links.len();
    }
}

//! A pair of links to a node that answers requests. These are the only links that are ever attached.

use std::sync::atomic::{AtomicU64, Ordering};

use fe2o3_amqp::link::{LinkStateError, ReceiverAttachError, RecvError, SenderAttachError};
use fe2o3_amqp::session::SessionHandle;
use fe2o3_amqp::types::definitions::{self, ErrorCondition, LinkError};
use fe2o3_amqp::types::messaging::{ApplicationProperties, Body, Message, Outcome, Properties};
use fe2o3_amqp::types::primitives::{SimpleValue, Value};
use fe2o3_amqp::{Receiver, Sender};

use crate::model::{ErrorKind, SourceError};
use crate::sources::servicebus::errors::{Right, refusal};

pub const MAX_REPLY_BYTES: u64 = 16 << 20;

/// A link to an entity itself could lock or take messages, so no such address can be written.
pub enum Address<'a> {
    Tokens,
    ManagementOf(&'a str),
}

pub struct Node {
    sender: Sender,
    receiver: Receiver,
    reply_to: String,
}

impl Node {
    pub async fn attach(
        session: &mut SessionHandle<()>,
        address: Address<'_>,
    ) -> Result<Self, SourceError> {
        let address = match address {
            Address::Tokens => "$cbs".into(),
            Address::ManagementOf(path) => format!("{path}/$management"),
        };
        let reply_to = unique("reply");
        let sender = Sender::attach(session, unique("request"), &address).await.map_err(
            |error| match error {
                SenderAttachError::RemoteClosedWithError(error) => refused(&error),
                _ => broken(),
            },
        )?;
        let receiver = Receiver::builder()
            .name(&reply_to)
            .source(address)
            .target(&reply_to)
            .max_message_size(MAX_REPLY_BYTES)
            .auto_accept(true)
            .attach(session);
        let receiver = receiver.await.map_err(|error| match error {
            ReceiverAttachError::RemoteClosedWithError(error) => refused(&error),
            _ => broken(),
        })?;
        Ok(Self { sender, receiver, reply_to })
    }

    /// Returns the node with the reply's body. A failed or abandoned call takes the node
    /// with it, so that a late reply is never taken for the next one.
    pub async fn call(
        mut self,
        arguments: &[(&str, SimpleValue)],
        body: Value,
    ) -> Result<(Self, Value), SourceError> {
        let arguments = arguments.iter().map(|(key, value)| ((*key).to_owned(), value.clone()));
        let request = Message::builder()
            .properties(
                Properties::builder()
                    .message_id(unique("message"))
                    .reply_to(&self.reply_to)
                    .build(),
            )
            .application_properties(ApplicationProperties(arguments.collect()))
            .value(body)
            .build();
        if let Outcome::Rejected(rejected) =
            self.sender.send(request).await.map_err(|_| broken())?
        {
            return Err(rejected.error.as_ref().map_or_else(broken, refused));
        }
        let reply = self.receiver.recv::<Body<Value>>().await.map_err(|error| match error {
            RecvError::MessageSizeExceeded(_) => too_large(),
            RecvError::MessageDecode(_) => malformed(),
            RecvError::LinkStateError(
                LinkStateError::RemoteClosedWithError(error)
                | LinkStateError::RemoteDetachedWithError(error),
            ) => refused(&error),
            _ => broken(),
        })?;
        let reply = reply.into_message();
        // `$cbs` and `$management` spell the same properties differently.
        let property = |names: [&str; 2]| {
            names.into_iter().find_map(|name| reply.application_properties.as_ref()?.get(name))
        };
        let Some(&SimpleValue::Int(status)) = property(["statusCode", "status-code"]) else {
            return Err(malformed());
        };
        if !(200..300).contains(&status) {
            let explanation = match property(["statusDescription", "status-description"]) {
                Some(SimpleValue::String(text)) => text,
                _ => "",
            };
            return Err(refusal(status.try_into().unwrap_or(0), explanation, Right::Peek));
        }
        Ok(match reply.body {
            Body::Value(value) if status == 200 => (self, value.0),
            _ => (self, Value::Null),
        })
    }
}

fn unique(prefix: &str) -> String {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    format!("queuewatch-{prefix}-{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

fn refused(error: &definitions::Error) -> SourceError {
    use definitions::AmqpError::{
        NotAllowed, NotFound, ResourceDeleted, ResourceLimitExceeded, UnauthorizedAccess,
    };
    let status = match &error.condition {
        ErrorCondition::AmqpError(UnauthorizedAccess) => 401,
        ErrorCondition::AmqpError(NotFound | ResourceDeleted) => 404,
        ErrorCondition::AmqpError(NotAllowed | ResourceLimitExceeded) => 403,
        ErrorCondition::LinkError(LinkError::MessageSizeExceeded) => return too_large(),
        ErrorCondition::Custom(name) if name.as_str() == "com.microsoft:server-busy" => 503,
        ErrorCondition::Custom(name) if name.as_str() == "com.microsoft:entity-disabled" => 403,
        _ => return broken(),
    };
    refusal(status, error.description.as_deref().unwrap_or_default(), Right::Peek)
}

/// The library's own errors can quote frames, so they are not repeated.
pub fn broken() -> SourceError {
    SourceError::new(ErrorKind::Connection, "the AMQP connection or link was closed")
}

pub fn malformed() -> SourceError {
    SourceError::new(ErrorKind::InvalidReply, "the reply to a peek is not what Service Bus sends")
}

pub fn too_large() -> SourceError {
    SourceError::new(ErrorKind::Limit, "a message is larger than the 16 MiB that a peek may return")
}

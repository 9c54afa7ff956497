//! Reads the management API's Atom documents.
//!
//! Real replies repeat elements, vary their order and prefixes, and can hold keys, so this matches local
//! names, keeps only what it knows, and never quotes a body in an error.

use std::borrow::Cow;

use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};

use super::entity::Entity;
use crate::model::Kind;

/// The title of the feed that answers, with status 200, for a queue or topic that does not exist.
const MISSING_TITLE: &str = "Publicly Listed Services";
/// Service Bus allows 260 characters.
pub(super) const LONGEST_NAME: usize = 1024;

#[derive(Debug, PartialEq)]
pub enum Document {
    Feed { entities: Vec<Entity>, more: bool },
    Entry(Box<Entity>),
    Missing,
}

/// Why a reply could not be read, in words that hold nothing of the reply.
#[derive(Debug, PartialEq)]
pub struct Unreadable(pub &'static str);

const NOT_ATOM: Unreadable =
    Unreadable("is not an Atom document; a proxy or login page may be answering instead");
const BROKEN: Unreadable = Unreadable("is cut short or is not well-formed XML");

pub fn parse(body: &[u8]) -> Result<Document, Unreadable> {
    let mut xml = Xml(Reader::from_str(str::from_utf8(body).map_err(|_| NOT_ATOM)?));
    xml.0.config_mut().expand_empty_elements = true;
    let root = xml.child().ok().flatten().ok_or(NOT_ATOM)?;
    match root.local_name().as_ref() {
        "feed" => xml.feed(),
        "entry" => Ok(Document::Entry(Box::new(xml.entry()?))),
        _ => Err(NOT_ATOM),
    }
}

struct Xml<'a>(Reader<&'a [u8]>);

impl<'a> Xml<'a> {
    /// The next child of the open element, or `None` at its end.
    fn child(&mut self) -> Result<Option<BytesStart<'a>>, Unreadable> {
        loop {
            match self.0.read_event().map_err(|_| BROKEN)? {
                Event::Start(element) => return Ok(Some(element)),
                Event::End(_) => return Ok(None),
                Event::Eof => return Err(BROKEN),
                _ => {}
            }
        }
    }

    /// Reads to the end of `element`, and returns what it holds, still escaped.
    fn raw(&mut self, element: &BytesStart<'_>) -> Result<Cow<'a, str>, Unreadable> {
        Ok(self.0.read_text(element.name()).map_err(|_| BROKEN)?.into_inner())
    }

    fn feed(&mut self) -> Result<Document, Unreadable> {
        let (mut entities, mut more, mut title) = (Vec::new(), false, Cow::default());
        while let Some(element) = self.child()? {
            match element.local_name().as_ref() {
                "entry" => entities.push(self.entry()?),
                "title" => title = self.raw(&element)?,
                name => {
                    let relation = element.try_get_attribute("rel").ok().flatten();
                    more |=
                        name == "link" && relation.is_some_and(|relation| relation.value == "next");
                    self.raw(&element)?;
                }
            }
        }
        Ok(match title.trim() {
            MISSING_TITLE => Document::Missing,
            _ => Document::Feed { entities, more },
        })
    }

    fn entry(&mut self) -> Result<Entity, Unreadable> {
        let (mut title, mut entity) = (Cow::default(), None);
        while let Some(element) = self.child()? {
            match element.local_name().as_ref() {
                "title" => title = self.raw(&element)?,
                "content" => {
                    while let Some(description) = self.child()? {
                        entity = Some(self.description(&description)?);
                    }
                }
                _ => drop(self.raw(&element)?),
            }
        }
        let name = unescape(title.trim()).map_err(|_| BROKEN)?;
        if name.is_empty() || name.len() > LONGEST_NAME {
            return Err(Unreadable("has an entry with no name, or a name over 1,024 bytes"));
        }
        let mut entity = entity.ok_or(Unreadable("has an entry with no description"))?;
        entity.path = name.into();
        Ok(entity)
    }

    fn description(&mut self, description: &BytesStart<'_>) -> Result<Entity, Unreadable> {
        let mut entity = Entity::new(match description.local_name().as_ref() {
            "QueueDescription" => Kind::Queue,
            "TopicDescription" => Kind::Topic,
            "SubscriptionDescription" => Kind::Subscription,
            _ => {
                return Err(Unreadable(
                    "describes something other than a queue, topic or subscription",
                ));
            }
        });
        while let Some(element) = self.child()? {
            match element.local_name().as_ref() {
                "CountDetails" => {
                    while let Some(count) = self.child()? {
                        entity.set(count.local_name().as_ref(), self.raw(&count)?.trim());
                    }
                }
                field => entity.set(field, self.raw(&element)?.trim()),
            }
        }
        Ok(entity)
    }
}

#[cfg(test)]
#[path = "atom_tests.rs"]
mod tests;

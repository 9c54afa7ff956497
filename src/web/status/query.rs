//! The page's address holds its whole state, so that any view can be shared.

use url::form_urlencoded;

use crate::analysis::verdict::{Filter, State};

/// Longer than any queue's name. It bounds the work of one search.
const MAX_VALUE_CHARS: usize = 512;

#[derive(Clone, Default)]
pub struct Query {
    pub filter: Filter,
    /// From 0.
    pub page: usize,
}

impl Query {
    pub fn parse(text: &str) -> Self {
        let mut query = Self::default();
        for (key, value) in form_urlencoded::parse(text.as_bytes()) {
            let value: String = value.trim().chars().take(MAX_VALUE_CHARS).collect();
            let filter = &mut query.filter;
            match &*key {
                _ if value.is_empty() => {}
                "q" => filter.search = Some(value),
                "source" => filter.source = Some(value),
                "owner" => filter.owner = Some(value),
                "state" => filter.states = State::named(&value).into_iter().collect(),
                "audit" => filter.audit = true,
                "page" => query.page = value.parse::<usize>().unwrap_or(1).saturating_sub(1),
                _ => {}
            }
        }
        query
    }

    /// A link to the first page of this view after a change. It is relative, so it also works
    /// behind a proxy that adds a path.
    pub fn link(&self, change: impl FnOnce(&mut Self)) -> String {
        let mut query = Self { page: 0, ..self.clone() };
        change(&mut query);
        let Filter { search, source, owner, states, audit } = query.filter;
        let pairs = [
            ("q", search),
            ("source", source),
            ("owner", owner),
            ("state", states.first().map(State::to_string)),
            ("audit", audit.then(|| "1".into())),
            ("page", (query.page > 0).then(|| (query.page + 1).to_string())),
        ];
        let pairs = pairs.into_iter().filter_map(|(key, value)| Some((key, value?)));
        format!("?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish())
    }
}

//! All the queues of a snapshot that match a filter, worst first.

use wildmatch::WildMatch;

use super::{State, Trouble, Verdict, words};
use crate::model::{QueueReport, Snapshot};

#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Part of a name, an owner or a dead-letter reason; or, with `*` or `?`, a glob of one.
    pub search: Option<String>,
    pub source: Option<String>,
    pub owner: Option<String>,
    /// These two narrow the list, and leave the totals and the headline as they are.
    pub states: Vec<State>,
    pub audit: bool,
}

pub struct Overview<'a> {
    pub troubles: Vec<Trouble>,
    pub queues: Vec<Verdict<'a>>,
    pub with_findings: usize,
    totals: [usize; State::ALL.len()],
    narrowed: bool,
}

impl<'a> Overview<'a> {
    pub fn new(snapshot: &'a Snapshot, filter: &Filter) -> Self {
        let mut overview = Self {
            troubles: snapshot
                .reload_error
                .as_deref()
                .map(Trouble::of_reload)
                .into_iter()
                .collect(),
            queues: Vec::new(),
            with_findings: 0,
            totals: Default::default(),
            narrowed: filter.search.is_some() || filter.source.is_some() || filter.owner.is_some(),
        };
        let search = filter.search.as_deref().map(|text| match text.contains(['*', '?']) {
            true => WildMatch::new_case_insensitive(text),
            false => WildMatch::new_case_insensitive(&format!("*{text}*")),
        });
        let wanted = |queue: &&QueueReport| {
            let reasons = queue.dead_letters.reasons.iter().map(|(reason, _)| reason);
            let mut texts = [&queue.name].into_iter().chain(&queue.owner).chain(reasons);
            filter.owner.as_deref().is_none_or(|owner| queue.owner.as_deref() == Some(owner))
                && search.as_ref().is_none_or(|search| texts.any(|text| search.matches(text)))
        };
        let sources = snapshot.sources.iter();
        for source in sources
            .filter(|source| filter.source.as_deref().is_none_or(|name| *source.name == *name))
        {
            overview.troubles.extend(Trouble::of_source(source, snapshot.taken));
            for queue in source.queues.iter().filter(wanted) {
                let verdict = Verdict::new(source, queue, snapshot.taken);
                overview.totals[verdict.state as usize] += 1;
                overview.with_findings += usize::from(!queue.findings.is_empty());
                if (filter.states.is_empty() || filter.states.contains(&verdict.state))
                    && !(filter.audit && queue.findings.is_empty())
                {
                    overview.queues.push(verdict);
                }
            }
        }
        // The sorts are stable, so equals stay in the order of source and name.
        overview.queues.sort_by(Verdict::worst_first);
        overview.troubles.sort_by_key(|trouble| (!trouble.hides_queues, trouble.state));
        overview
    }

    pub fn total(&self, state: State) -> usize {
        self.totals[state as usize]
    }

    /// Whether the source, owner and search leave no queue at all.
    pub fn is_empty(&self) -> bool {
        self.totals.iter().all(|&total| total == 0)
    }

    /// The worst state of a queue, or of a source that hides some.
    pub fn state(&self) -> State {
        let queues = State::ALL.iter().copied().filter(|&state| self.total(state) > 0);
        let sources = self.troubles.iter().filter(|trouble| trouble.hides_queues);
        queues.chain(sources.map(|trouble| trouble.state)).min().unwrap_or(State::Unknown)
    }

    pub fn headline(&self) -> String {
        let queue = if self.narrowed { "matching queue" } else { "queue" };
        let say = |count: usize, noun, one, many| {
            format!("{} {}", words::plural(count as u64, noun), if count == 1 { one } else { many })
        };
        let down = self.troubles.iter().filter(|trouble| trouble.state == State::Page).count();
        let sources = say(down, "source", "cannot be read", "cannot be read");
        let state = self.state();
        let count = self.total(state);
        match state {
            State::Page if count == 0 => sources,
            State::Page => {
                let queues = say(count, queue, "needs a person now", "need a person now");
                if down > 0 { format!("{queues}, and {sources}") } else { queues }
            }
            State::Ticket => say(count, queue, "needs a look", "need a look"),
            State::Unknown if count > 0 => {
                say(count, queue, "cannot be judged", "cannot be judged")
            }
            State::Unknown if self.troubles.iter().any(|trouble| trouble.hides_queues) => {
                "Not every queue has been read".into()
            }
            State::Unknown => format!("There is no {queue}"),
            State::Ok if count > 1 && self.total(State::Off) == 0 => {
                format!("All {}", say(count, queue, "", "are healthy"))
            }
            State::Ok => say(count, queue, "is healthy", "are healthy"),
            State::Off => say(count, queue, "has alerts off", "have alerts off"),
        }
    }
}

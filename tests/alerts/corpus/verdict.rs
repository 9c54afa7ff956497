//! Holds what fired against what a scenario calls for.

use std::collections::BTreeSet;

use super::promtool::Firing;
use super::recording::{OWNER, Recording, Setup};
use super::scenario::Scenario;
use super::world::MINUTE;

pub struct Outcome {
    pub scenario: Scenario,
    pub setup: Setup,
    pub recording: Recording,
    pub firings: Vec<Firing>,
    /// The alert that the scenario asked about.
    pub printed: Vec<String>,
}

fn name(firing: &Firing) -> &str {
    firing.label("alertname").trim_start_matches("Queuewatch")
}

impl Outcome {
    pub fn with_severity(&self, severity: &str) -> impl Iterator<Item = &Firing> {
        self.firings.iter().filter(move |firing| firing.label("severity") == severity)
    }

    /// The times that these alerts fired, once the scenario had settled.
    pub fn spells<'a>(&self, firings: impl Iterator<Item = &'a Firing>) -> Vec<(f64, f64)> {
        let spells = firings.flat_map(|firing| firing.spells.iter().copied());
        spells.filter(|(_, end)| *end >= self.scenario.settles * MINUTE).collect()
    }

    /// Everything that is not as it should be.
    pub fn faults(&self) -> Vec<String> {
        let mut faults = Vec::new();
        faults.extend(self.missed_page());
        for page in self.with_severity("critical") {
            faults.extend(self.wrong_page(page).map(|fault| format!("{} {fault}", name(page))));
        }
        let tickets: BTreeSet<_> = self.with_severity("warning").map(name).collect();
        if self.scenario.tickets.is_some_and(|owed| tickets != owed.iter().copied().collect()) {
            faults.push(format!("the tickets are {tickets:?}"));
        }
        if let Some((alert, minute, text)) = self.scenario.says
            && let asked = format!("{alert}, time: {minute}m,")
            && !self.printed.iter().any(|said| said.contains(&asked) && said.contains(text))
        {
            faults.push(format!("it does not say {text:?}: {:?}", self.printed));
        }
        let ours = self.firings.iter().filter(|firing| !firing.label("severity").is_empty());
        faults
            .extend(ours.filter(|firing| !is_routable(firing)).map(|firing| format!("{firing:?}")));
        faults
    }

    fn missed_page(&self) -> Option<String> {
        let page = self.scenario.page?;
        let Some(due) = self.recording.due else { return Some("the fault never came".into()) };
        // Nothing can page while no scrape succeeds.
        let mut deadline = due + page.within_minutes * MINUTE;
        for at in self.recording.blind.iter().filter(|_| !page.alert.starts_with("Exporter")) {
            if (due..=deadline).contains(at) {
                deadline += self.setup.scrape_interval;
            }
        }
        let pages: Vec<_> =
            self.firings.iter().filter(|firing| name(firing) == page.alert).collect();
        match self.spells(pages.iter().copied())[..] {
            [(start, _)] if start <= deadline => None,
            ref spells => Some(format!(
                "{} is owed once, from minute {:.1} to {:.1}, and fired at {:?}",
                page.alert,
                due / MINUTE,
                deadline / MINUTE,
                minutes(spells)
            )),
        }
    }

    fn wrong_page(&self, page: &Firing) -> Option<String> {
        let spells = self.spells([page].into_iter());
        let (first, last) = (spells.first()?.0, spells.last()?.1);
        let scenario = &self.scenario;
        let owed = scenario.page.is_some_and(|owed| owed.alert == name(page));
        if !(owed || scenario.also.contains(&name(page))) || first < scenario.fault * MINUTE {
            return Some(format!("is a false page, at {:?}", minutes(&spells)));
        }
        scenario
            .ends
            .filter(|end| last > end * MINUTE)
            .map(|_| format!("lasts to {}", last / MINUTE))
    }
}

/// It keeps the target's labels, drops the replica's, and names its queue's owner.
fn is_routable(firing: &Firing) -> bool {
    let of_queue = !firing.label("queue").is_empty();
    firing.label("namespace") == "monitoring"
        && firing.label("instance").is_empty()
        && (!of_queue
            || firing.label("owner") == OWNER
                && ["system", "source"].iter().all(|label| !firing.label(label).is_empty()))
}

fn minutes(spells: &[(f64, f64)]) -> Vec<(f64, f64)> {
    spells.iter().map(|(start, end)| (start / MINUTE, end / MINUTE)).collect()
}

//! Whoever is paged opens the status page, so it must say `page` too, and not cry wolf otherwise.

use queuewatch::analysis::verdict::ADVICE;
use queuewatch::model::State;

use super::scenario::Dice;
use super::world::MINUTE;
use super::{CALM, harmless, incidents, recording, seed};

/// The page shows at once what an alert waits out, and needs a few readings to see a trend.
const HASTY_MINUTES: f64 = 5.0;

#[test]
fn the_status_page_agrees_with_the_corpus() {
    let mut dice = Dice(fastrand::Rng::with_seed(seed(6)));
    let scenarios: Vec<_> =
        incidents::all(&mut dice).into_iter().chain(harmless::all(&mut dice)).collect();
    let (mut faults, mut incidents) = (Vec::new(), 0);
    for scenario in scenarios {
        let recording = recording::record(&scenario, CALM, 0, dice.0.u64(..));
        let red = recording.states.iter().filter(|(_, state)| *state == State::Page);
        let red: Vec<_> = red.map(|(at, _)| at / MINUTE).collect();
        let agrees = match scenario.page {
            None => {
                let scrapes = red.iter().filter(|&&minute| minute >= scenario.settles).count();
                scrapes as f64 * CALM.scrape_interval <= HASTY_MINUTES * MINUTE
            }
            // The exporter stores nothing, so only Prometheus can count across a restart.
            Some(page) if page.alert == "DeadLetterSurge" && scenario.restart.is_some() => true,
            // The others need Prometheus: consumers' own metrics, or an exporter that is gone.
            Some(page)
                if page.alert == "SourceDown"
                    || ADVICE
                        .iter()
                        .any(|advice| advice.alert == format!("Queuewatch{}", page.alert)) =>
            {
                incidents += 1;
                let deadline = recording.due.unwrap() / MINUTE + page.within_minutes;
                red.iter().any(|minute| (scenario.fault..=deadline).contains(minute))
            }
            Some(_) => true,
        };
        if !agrees {
            faults.push(format!("{} ({}): red at minutes {red:?}", scenario.name, scenario.system));
        }
    }
    assert!(
        incidents >= 30 && faults.is_empty(),
        "of {incidents} incidents:\n{}",
        faults.join("\n")
    );
}

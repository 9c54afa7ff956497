//! The status page, in Chromium. Screenshots are left in target/tmp.

use std::path::Path;

use lab::browser::Browser;
use lab::exporter::Exporter;
use lab::process::Signal;
use lab::sqs::Simulator;
use serde_json::json;

use crate::{
    HOSTILE, assert_has, bus_with_dead_letters, minutes, on_sqs, troubled_region, unreachable_yaml,
};

const NAMES: &str = ".queue .name";

/// Opens the page, and lets it refresh itself until its headline says this.
async fn open(exporter: &Exporter, headline: &str) -> Browser {
    let mut browser = Browser::start().await;
    browser.emulate(1360, 900, "light").await;
    browser.open(&exporter.url("/")).await;
    browser.until(&format!("document.querySelector('h1').innerText == {}", json!(headline))).await;
    browser
}

async fn click(browser: &mut Browser, selector: &str) {
    browser.navigate(&format!("document.querySelector({}).click()", json!(selector))).await;
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn the_first_screen_answers_in_light_and_dark_and_on_a_phone() {
    let aws = troubled_region().await;
    aws.create(&"a-queue-with-a-very-long-name".repeat(2)).denied(true);
    let bus =
        bus_with_dead_letters(&[("OrderRejected", 14), ("MaxDeliveryCountExceeded", 3)]).await;
    let entries = "queues:\n  - {match: '*late', owner: finance, runbook_url: 'https://wiki.example.com/late'}";
    let config = [&bus.source_yaml("shop"), &unreachable_yaml(), entries].concat();
    let exporter = on_sqs(&aws, &config).serve().await;
    let mut browser =
        open(&exporter, "2 queues need a person now, and 1 source cannot be read").await;
    browser.until("document.body.innerText.includes('OrderRejected (14)')").await;

    assert_eq!(browser.texts(NAMES).await[..4], ["very-late", "late", "invoices-dlq", "orders"]);
    assert_has(&browser.texts(".trouble").await[0], &["orders-db", "cannot be read", "Fix:"]);
    assert_has(
        &browser.texts(".queue").await[0],
        &["PAGE", "finance", "of 15m", "Past its objective for"],
    );
    assert_has(&browser.texts(".queue.unknown").await[0], &["unaged", "unknown", "7"]);
    let fills = "['very-late', 'busy', 'idle', 'unaged'].map(name => Math.sign(parseFloat(document\
        .querySelector(`[data-key='billing/${name}'] .fill`)?.getAttribute('width') ?? 'NaN') - 50))";
    assert_eq!(browser.eval(fills).await, json!([1, -1, -1, null]));

    browser.eval("document.querySelector('[data-key=\"shop/orders\"] summary').click()").await;
    assert_has(&browser.texts(".queue[open]").await[0], &["queuewatch dlq shop orders", "Next:"]);
    let mut grounds = Vec::new();
    for (name, width, height, scheme) in
        [("light", 1360, 900, "light"), ("dark", 1360, 900, "dark"), ("phone", 375, 812, "dark")]
    {
        browser.emulate(width, height, scheme).await;
        browser
            .screenshot(&Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("status-{name}.png")))
            .await;
        assert_eq!(browser.eval("document.documentElement.scrollWidth").await, width, "{name}");
        let bottom =
            browser.eval("document.querySelector('.queue').getBoundingClientRect().bottom").await;
        assert!(
            bottom.as_f64().unwrap() < height.into(),
            "{name}: the worst queue ends at {bottom}"
        );
        assert_eq!(browser.eval(include_str!("faint-text.js")).await, json!([]), "{name}");
        grounds.push(browser.eval("getComputedStyle(document.body).backgroundColor").await);
    }
    assert_ne!(grounds[0], grounds[1]);
    let rooted = "document.querySelectorAll('[href^=\"/\"], [action]').length";
    assert_eq!(browser.eval(rooted).await, 0, "a proxy may add a path");
    assert_eq!(browser.complaints, [""; 0]);
    let ours = |url: &String| url.starts_with(&exporter.url("/")) || url.starts_with("data:");
    assert!(
        !browser.requests.is_empty() && browser.requests.iter().all(ours),
        "{:?}",
        browser.requests
    );
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn it_refreshes_in_place_and_says_when_it_has_gone_stale() {
    let aws = Simulator::start().await;
    let dead = aws.create("orders-dlq");
    let mut exporter = on_sqs(&aws, "    min_interval: 100ms").serve().await;
    let mut browser = open(&exporter, "1 queue is healthy").await;
    browser
        .eval(
            "document.querySelector('.queue').open = true; document.forms[0].q.value = 'half a wo'",
        )
        .await;

    dead.send(25);
    browser.until("document.title.startsWith('1 queue needs a person now')").await;
    assert_has(&browser.texts(".queue[open]").await[0], &["25 new dead letters", "▲ 25 in 10m"]);
    assert_eq!(browser.eval("document.forms[0].q.value").await, "half a wo");
    assert_eq!(browser.eval("document.getElementById('stale').hidden").await, true);

    let hide = |hidden| {
        format!(
            "Object.defineProperty(document, 'hidden', {{value: {hidden}, configurable: true}}); \
         document.dispatchEvent(new Event('visibilitychange')); document.title"
        )
    };
    assert_eq!(browser.eval(&hide(true)).await, "Paused · queuewatch");
    exporter.server.signal(Signal::KILL);
    browser.eval(&hide(false)).await;
    browser.until("document.body.innerText.includes('not answering')").await;
    assert_eq!(browser.complaints, [""; 0]);
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn ten_thousand_queues_are_paged_searched_and_filtered() {
    let aws = Simulator::start().await;
    aws.create_many("q", 9_999);
    aws.create("zulu").send_aged(5, minutes(60));
    let exporter = on_sqs(&aws, "    min_interval: 1h\nqueues:\n  - {match: 'q*77', owner: R&D}")
        .serve()
        .await;
    let mut browser = open(&exporter, "1 queue needs a person now").await;
    let first = browser.texts(NAMES).await;
    assert_eq!((first.len(), &*first[0]), (50, "zulu"));
    assert!(exporter.get("/").await.len() < 150_000);

    let requests = aws.count("sqs:");
    click(&mut browser, "[rel=next]").await;
    assert_has(&browser.texts(".pager").await[0], &["51–100 of 10,000"]);
    assert!(browser.texts(NAMES).await.iter().all(|name| !first.contains(name)));
    click(&mut browser, ".tile.page").await;
    assert_eq!(browser.texts(NAMES).await, ["zulu"]);
    click(&mut browser, ".tile.page").await;
    browser.navigate("{ const menu = document.forms[0].owner; menu.value = 'R&D'; menu.dispatchEvent(new Event('change')) }").await;
    assert_eq!(browser.texts("h1").await, ["All 100 matching queues are healthy"]);
    click(&mut browser, "[rel=next]").await;
    assert_has(&browser.texts(".pager").await[0], &["51–100 of 100"]);
    browser
        .navigate("document.forms[0].q.value = ' 9877'; document.querySelector('button').click()")
        .await;
    assert_eq!(browser.texts(NAMES).await.len(), 1);
    browser.open(&exporter.url("/?page=18446744073709551615&state=nonsense")).await;
    assert_has(&browser.texts(".pager").await[0], &["9,951–10,000"]);
    assert_eq!(aws.count("sqs:"), requests);
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn other_peoples_text_stays_text() {
    let markup = "</option><img src=x onerror=alert(1)>\"'&amp;";
    let bus = bus_with_dead_letters(&[(HOSTILE, 2)]).await;
    bus.create_queue("<img src=x>\"&", Default::default());
    let entry = json!({"match": "*", "owner": markup, "runbook_url": "javascript:alert(1)"});
    let config = format!("{}queues:\n  - {entry}", bus.source_yaml("shop"));
    let exporter = lab::queuewatch!().config(config).serve().await;
    let mut browser = open(&exporter, "1 queue needs a look").await;

    click(&mut browser, ".owner a").await;
    assert_eq!(browser.texts(NAMES).await, ["orders", "<img src=x>\"&"]);
    assert_eq!(browser.texts(".owner").await, [markup; 2]);
    let foreign = "document.querySelectorAll('img, [onerror], [href^=javascript]').length";
    assert_eq!(browser.eval(foreign).await, 0);
    browser
        .navigate(&format!(
            "document.forms[0].q.value = {}; document.forms[0].submit()",
            json!(markup)
        ))
        .await;
    assert_eq!(browser.eval("document.forms[0].q.value").await, markup);
    assert_eq!(browser.eval(foreign).await, 0);
    assert_eq!(browser.complaints, [""; 0]);
    let page = exporter.get("/").await;
    assert!(["PAYLOAD", "because of", "forged"].iter().all(|private| !page.contains(private)));

    // Markup that did get in would still not run.
    browser.eval("document.body.append(Object.assign(document.createElement('script'), {text: 'window.ran = true'}))").await;
    assert_eq!(browser.eval("window.ran === undefined").await, true);
}

#[tokio::test]
async fn a_visit_refreshes_like_a_scrape_and_shows_a_refused_reload() {
    let aws = troubled_region().await;
    let exporter = on_sqs(&aws, "").serve().await;
    assert!(aws.calls().is_empty());
    lab::wait::until("the page to show ages", async || {
        let page = exporter.get("/").await;
        if page.contains("2 queues need a person now") { Ok(()) } else { Err(page) }
    })
    .await;
    exporter.scrape().await;
    assert_eq!(aws.count("sqs:ListQueues"), 1);

    std::fs::write(exporter.config_path(), "sqs: [").unwrap();
    assert_has(&exporter.get("/").await, &["configuration was refused", "very-late"]);
}

//! Listing, paging, deletions and the budget.

use lab::servicebus::Listing;

use super::*;

const BACKLOG: &str = "backlog_messages";

#[tokio::test]
async fn every_kind_of_entity_has_its_counts_and_settings() {
    let bus = namespace(&["Parked/EU"]).await;
    let settings = Settings {
        status: "SendDisabled",
        time_to_live: Some(minutes(60)),
        forward_dead_letters_to: Some("parked/eu".into()),
        ..Settings::default()
    };
    bus.create_queue("orders", settings);
    bus.send_many("orders", 3, Message::new());
    bus.send("orders", Message::new().scheduled(bus.now() + minutes(30)));
    bus.create_topic("events", Settings::default());
    let audit = bus.create_subscription("events", "audit", Settings::default());
    bus.send("events", Message::new());
    poison(&bus, &audit, 2, "Rejected");

    let scrape = Watch::start(&bus, "").await.refresh().await;
    for (metric, queue, value) in [
        (BACKLOG, "orders", Some(3)),
        ("scheduled_messages", "orders", Some(1)),
        ("transfer_messages", "orders", Some(0)),
        ("transfer_dead_letter_messages", "orders", Some(0)),
        ("size_limit_bytes", "orders", Some(1 << 30)),
        ("retention_seconds", "orders", Some(3600)),
        ("lock_duration_seconds", "orders", Some(60)),
        ("delivery_limit", "orders", Some(10)),
        (BACKLOG, &audit, Some(1)),
        ("dead_letter_messages", &audit, Some(2)),
        ("retention_seconds", &audit, None),
        ("size_bytes", &audit, None),
        ("size_bytes", "events", Some(3 * 148)),
        (BACKLOG, "events", None),
    ] {
        assert_eq!(
            scrape.queue(metric, queue),
            value.map(f64::from),
            "{metric} of {queue}\n{scrape}"
        );
    }
    assert_eq!(scrape.by("queue_status", "orders", "status"), tally([("SendDisabled", 1)]));
    assert_eq!(scrape.by("queue_info", &audit, "topic"), tally([("events", 1)]));
    assert_eq!(scrape.by("queue_info", "Parked/EU", "kind"), tally([("dead_letter_queue", 1)]));
}

#[tokio::test]
async fn listings_page_to_the_end_within_the_budget() {
    let bus = namespace(&[]).await;
    bus.create_topic("events", Settings::default());
    for number in 0..300 {
        bus.create_queue(&format!("q{number}"), Settings::default());
        bus.create_subscription("events", &format!("s{number}"), Settings::default());
    }
    (0..30).for_each(|number| drop(bus.send_many(&format!("q{number}"), 2, Message::new())));
    let exporter = launch(&bus, "credits_per_second: 60").serve().await;
    let whole = |scrape: &Scrape| {
        scrape.all(AGE, &[]).len() == 600
            && scrape.all("detail_up", &[("detail", "retries")]).len() == 30
    };
    exporter.scrape_until("every figure", whole).await;
    assert!((30..=60).contains(&bus.peak_credits()), "{}", bus.peak_credits());
}

#[tokio::test]
async fn the_least_budget_still_gives_ages() {
    let bus = namespace(&["orders"]).await;
    bus.send("orders", Message::new().ago(minutes(20)));
    let exporter = launch(&bus, "credits_per_second: 10\nmin_interval: 1ms").serve().await;
    exporter.scrape_until("the age", |scrape| scrape.minutes("orders").is_some()).await;
    assert!(bus.peak_credits() <= 10);
}

#[tokio::test]
async fn an_empty_topic_vouches_for_its_subscriptions() {
    let bus = namespace(&[]).await;
    for topic in ["a-idle", "b-unsubscribed", "c-excluded", "z-busy"] {
        bus.create_topic(topic, Settings::default());
    }
    let [idle, _, busy] = ["a-idle", "c-excluded", "z-busy"]
        .map(|topic| bus.create_subscription(topic, "s", Settings::default()));
    bus.send(&busy, Message::new());
    let watch = Watch::start(&bus, "exclude: ['c-*']\ncredits_per_second: 30").await;
    let listed = async || {
        let requests = watch.requests_of_refresh(Operation::ListSubscriptions).await;
        requests.iter().map(|request| &request.path[..6]).collect::<Vec<_>>().join(" ")
    };
    assert!(listed().await.starts_with("z-busy a-idle"));
    assert!(!listed().await.contains("a-idle"));
    assert_eq!(watch.refresh().await.queue(BACKLOG, &idle), Some(0.0));

    let sequence = bus.send(&idle, Message::new());
    assert_eq!(watch.refresh().await.queue(BACKLOG, &idle), Some(1.0));
    bus.complete(&idle, sequence);
    let added = bus.create_subscription("b-unsubscribed", "s", Settings::default());
    let scrape = watch.refresh().await;
    assert_eq!([&idle, &added].map(|path| scrape.queue(BACKLOG, path)), [Some(0.0); 2]);
}

#[tokio::test]
async fn only_a_confirmed_deletion_ends_a_series() {
    let bus = namespace(&["a", "b", "c"]).await;
    for topic in ["t", "u"] {
        bus.create_topic(topic, Settings::default());
        for name in ["x", "y"] {
            bus.send(&bus.create_subscription(topic, name, Settings::default()), Message::new());
        }
    }
    let watch = Watch::start(&bus, "").await;
    let up = async || {
        watch.refresh().await.all("queue_up", &[]).iter().map(|up| up.value).collect::<Vec<_>>()
    };
    for listing in [Listing::Faithful, Listing::Skips, Listing::Skips, Listing::Repeats] {
        bus.behave(|bus| bus.listing = listing);
        assert_eq!(up().await, [1.0; 9], "{listing:?}");
    }
    ["b", "t", "u/subscriptions/x"].into_iter().for_each(|path| bus.delete(path));
    assert_eq!(up().await, [1.0; 4]);
}

#[tokio::test]
async fn a_mass_deletion_shows_no_stale_count_while_it_is_confirmed() {
    let names: Vec<_> = (0..150).map(|number| format!("q{number}")).collect();
    let bus = namespace(&names.iter().map(String::as_str).collect::<Vec<_>>()).await;
    let watch = Watch::start(&bus, "").await;
    assert_eq!(watch.refresh().await.all(BACKLOG, &[]).len(), 150);
    names.iter().for_each(|name| bus.delete(name));
    assert!(watch.refresh().await.all(BACKLOG, &[]).is_empty());
    assert!(watch.refresh().await.all("queue_info", &[]).is_empty());
}

#[tokio::test]
async fn a_listing_that_never_ends_is_refused() {
    for (listing, kind, cause) in [
        (Listing::Endless, "invalid_reply", "never ends"),
        (Listing::Inexhaustible, "limit", "limit of 20000"),
    ] {
        let bus = namespace(&["orders"]).await;
        bus.behave(|bus| bus.listing = listing);
        let exporter =
            launch(&bus, "credits_per_second: 100000\nmin_interval: 1h\ninclude: [orders]")
                .serve()
                .await;
        let scrape =
            exporter.scrape_until("the refusal", |_| exporter.server.log().contains(cause)).await;
        assert_eq!(scrape.queue(BACKLOG, "orders"), Some(0.0));
        assert!(exporter.scrape().await.errors(kind) >= 1.0);
    }
}

#[tokio::test]
async fn topics_that_hang_keep_no_other_entity_from_being_read() {
    let bus = namespace(&["orders"]).await;
    bus.configure("orders", |queue| queue.forward_dead_letters_to = Some("gone".into()));
    let topics = (0..24).map(|number| format!("hung-{number}")).chain(["well".into()]);
    for topic in topics {
        bus.create_topic(&topic, Settings::default());
        bus.create_subscription(&topic, "audit", Settings::default());
    }
    let base = bus.management_url();
    let proxy = lab::http::serve(move |request| {
        let url = format!("{}{}", base.trim_end_matches('/'), request.uri());
        async move {
            if request.uri().path().starts_with("/hung-") {
                std::future::pending::<()>().await;
            }
            let reply = lab::http::client().get(url).headers(request.headers().clone()).send();
            let reply = reply.await.unwrap();
            let status = reply.status().as_u16();
            lab::http::response(status, "application/atom+xml", reply.bytes().await.unwrap())
        }
    });
    let watch = Watch::start(&bus, &format!("management_url: {}\ntimeout: 1s", proxy.url())).await;
    let are_read = |scrape: &Scrape| {
        ["orders", "well/subscriptions/audit"].map(|queue| scrape.queue(BACKLOG, queue))
            == [Some(0.0); 2]
    };
    watch.exporter.scrape_until("the entities that answer", are_read).await;
}

#[tokio::test]
async fn missing_or_negative_counts_are_unknown() {
    let bus = namespace(&["orders"]).await;
    bus.send("orders", Message::new().ago(minutes(20)));
    let wrong = lab::servicebus::Counts { active: -3, dead_letter: -1, ..Default::default() };
    bus.configure("orders", |queue| queue.reported_counts = Some(wrong));
    let watch = Watch::start(&bus, "").await;
    let scrape = watch.refresh().await;
    assert_eq!((scrape.queue(BACKLOG, "orders"), scrape.minutes("orders")), (None, Some(20)));
    assert_eq!(scrape.queue("dead_letter_messages", "orders"), None);
    assert_eq!(scrape.value("detail_up", &[("detail", "dead_letters")]), Some(0.0));

    bus.behave(|bus| bus.omit_count_details = true);
    let scrape = watch.refresh().await;
    assert_eq!(scrape.queue("queue_up", "orders"), Some(0.0));
    assert_eq!(scrape.queue("dead_letter_messages", "orders"), None);
}

#[tokio::test]
async fn throttling_pauses_every_request_until_it_ends() {
    for status in [429, 503] {
        let bus = namespace(&["orders"]).await;
        let watch = Watch::start(&bus, "").await;
        watch.refresh().await;
        bus.clear_requests();
        bus.behave(|bus| (bus.throttle, bus.throttle_status) = (true, status));
        let withdrawn = |scrape: &Scrape| scrape.queue(BACKLOG, "orders").is_none();
        assert!(
            watch.exporter.scrape_until("the withdrawal", withdrawn).await.errors("throttled")
                >= 3.0
        );
        let requests = bus.requests();
        assert!(
            requests.windows(3).all(|three| three[2].at - three[0].at >= Duration::from_secs(2)),
            "{requests:?}"
        );

        bus.behave(|bus| bus.throttle = false);
        watch.exporter.scrape_until("the recovery", |scrape| !withdrawn(scrape)).await;
    }
}

#[tokio::test]
async fn a_basic_namespace_has_no_topics_and_no_fault() {
    let bus = namespace(&["orders"]).await;
    bus.behave(|bus| bus.sku = "Basic");
    let watch = Watch::start(&bus, "").await;
    assert_eq!(watch.refresh().await.queue(BACKLOG, "orders"), Some(0.0));
    assert!(watch.requests_of_refresh(Operation::ListTopics).await.is_empty());
    assert!(!watch.exporter.server.log().contains("unreadable"));
}

#[tokio::test]
async fn a_reply_from_something_else_is_an_error_and_is_not_repeated() {
    let bus = namespace(&[]).await;
    let page = || "<html><body>MARKER</body></html>".to_owned();
    for (status, body, kind) in [
        (200, page(), "invalid_reply"),
        (404, page(), "invalid_reply"),
        (502, page(), "server"),
        (200, format!("<feed>{}</feed>", "MARKER".repeat(1 << 20)), "limit"),
    ] {
        let server = lab::http::serve(move |_| {
            std::future::ready(lab::http::response(status, "text/html", body.clone()))
        });
        let watch = Watch::start(&bus, &format!("management_url: {}", server.url())).await;
        let scrape = watch.refresh().await;
        assert_eq!(scrape.value("source_up", &[]), Some(0.0));
        assert!(scrape.errors(kind) >= 1.0, "{status}: {scrape}");
        assert!(!watch.exporter.server.log().contains("MARKER"));
    }
}

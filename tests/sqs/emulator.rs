//! Against moto, whose idea of the protocols is not ours.

use lab::moto::Moto;
use serde_json::json;

use crate::{info, minutes, watching};

#[tokio::test]
#[ignore = "needs moto"]
async fn moto_gives_counts_ages_dead_letters_flow_and_owners() {
    let moto = Moto::start().await;
    moto.create_queue("parked").await;
    moto.create_queue_with_redrive("orders", "parked", 1).await;
    moto.create_queue("hidden-failures").await;
    moto.create_queue_with_redrive("tmp-source", "hidden-failures", 1).await;
    moto.create_queue("payments.fifo").await;
    let tags = json!({"QueueUrl": moto.queue_url("orders"), "Tags": {"Team": "fulfilment"}});
    moto.sqs("TagQueue", tags).await;
    moto.send("orders", 3).await;
    moto.send("payments.fifo", 5).await;
    assert_eq!(moto.receive("payments.fifo", 2, minutes(30)).await, 2);
    moto.put_age("payments.fifo", minutes(25)).await;
    moto.put_metric("payments.fifo", "NumberOfDeduplicatedSentMessages", 0.0).await;

    let more = "    timeout: 60s\n    exclude: [tmp-*]\n    owner_tag: team\n\
                queues:\n  - {match: payments.fifo, flow: true}";
    let exporter = watching(&moto.url(), more).serve().await;
    let scrape = exporter
        .scrape_until("the details", |scrape| {
            scrape.queue("oldest_message_age_seconds", "payments.fifo").is_some()
                && info(scrape, "orders", "owner") == Some("fulfilment")
        })
        .await;
    assert_eq!(scrape.queue("oldest_message_age_seconds", "payments.fifo"), Some(1500.0));
    assert_eq!(scrape.queue("backlog_messages", "payments.fifo"), Some(5.0));
    assert_eq!(scrape.queue("in_flight_messages", "payments.fifo"), Some(2.0));
    assert_eq!(scrape.queue("duplicates_dropped_total", "payments.fifo"), Some(0.0));
    assert_eq!(info(&scrape, "hidden-failures", "kind"), Some("dead_letter_queue"));
    assert_eq!(info(&scrape, "parked", "owner"), Some("fulfilment"));
    // No datapoint is not an age of zero.
    assert_eq!(scrape.queue("oldest_message_age_seconds", "orders"), None);
    assert_eq!(scrape.value("detail_up", &[("queue", "orders"), ("detail", "age")]), Some(0.0));

    moto.dead_letter("orders").await;
    let scrape = exporter
        .scrape_until("dead letters", |s| s.queue("dead_lettered_total", "parked") == Some(3.0))
        .await;
    assert_eq!(scrape.queue("dead_letter_messages", "parked"), Some(3.0));
    assert_eq!(scrape.queue("backlog_messages", "parked"), None);

    moto.sqs("DeleteQueue", json!({"QueueUrl": moto.queue_url("payments.fifo")})).await;
    exporter.scrape_until("the deletion", |s| info(s, "payments.fifo", "kind").is_none()).await;
}

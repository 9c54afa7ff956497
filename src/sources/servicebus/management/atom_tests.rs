use std::time::Duration;

use super::*;
use lab::mutate::mutations;

const FEED: &str = r#"<?xml version="1.0"?>
<feed xmlns="http://www.w3.org/2005/Atom"><title type="text">Queues</title>
<link rel="next" href="https://elsewhere.invalid/?%24skip=1"/>
<entry><title type="text">a/b&amp;c</title><author><name>shop</name></author><content><QueueDescription>
  <AuthorizationRules><Rule><PrimaryKey>MARKER</PrimaryKey><Status>Disabled</Status></Rule></AuthorizationRules>
  <Status>Hibernating</Status><ForwardTo i:nil="true"/>
  <ForwardDeadLetteredMessagesTo>https://shop.invalid/parked%2Forders/</ForwardDeadLetteredMessagesTo>
  <CountDetails><d3p1:ActiveMessageCount> 7 </d3p1:ActiveMessageCount>
    <d3p1:ScheduledMessageCount>-2</d3p1:ScheduledMessageCount>
    <d3p1:DeadLetterMessageCount>3</d3p1:DeadLetterMessageCount>
    <d3p1:TransferDeadLetterMessageCount>1</d3p1:TransferDeadLetterMessageCount></CountDetails>
</QueueDescription></content></entry></feed>"#;

fn feed(body: &str) -> (Vec<Entity>, bool) {
    match parse(body.as_bytes()) {
        Ok(Document::Feed { entities, more }) => (entities, more),
        Ok(Document::Entry(entity)) => (vec![*entity], false),
        other => panic!("{other:?}"),
    }
}

#[test]
fn odd_but_valid_replies_are_read() {
    for body in [FEED.to_owned(), format!("\u{feff}{FEED}")] {
        let (entities, more) = feed(&body);
        let counts = entities[0].counts().unwrap();
        assert_eq!((&*entities[0].path, more), ("a/b&c", true));
        assert_eq!(
            (counts.backlog, counts.scheduled, counts.dead_letters),
            (Some(7), None, Some(4))
        );
        assert_eq!((counts.status, counts.settings.forwards), (Some("Unknown"), false));
        assert_eq!(counts.settings.dead_letter_queue.as_deref(), Some("parked/orders"));
    }
}

#[test]
fn a_reply_cut_anywhere_is_refused() {
    for end in 0..FEED.len() {
        assert!(parse(&FEED.as_bytes()[..end]).is_err(), "{}", &FEED[..end]);
    }
}

#[test]
fn other_documents_are_not_an_empty_namespace() {
    for body in ["<!DOCTYPE html><html><body>Sign in</body></html>", "{}", "<Error/>", ""] {
        assert_eq!(parse(body.as_bytes()), Err(NOT_ATOM), "{body}");
    }
}

#[test]
fn deep_nesting_needs_no_stack() {
    let body = format!("<feed>{}{}</feed>", "<a>".repeat(200_000), "</a>".repeat(200_000));
    assert_eq!(feed(&body), (Vec::new(), false));
}

#[test]
fn damaged_replies_never_panic_or_yield_a_key() {
    let outcomes: Vec<_> = mutations(FEED.as_bytes(), 5000).map(|body| parse(&body)).collect();
    assert!(outcomes.iter().any(Result::is_ok) && outcomes.iter().any(Result::is_err));
    assert!(!format!("{outcomes:?}").contains("MARKER"));
}

#[test]
#[ignore = "needs ../shared/samples"]
fn recorded_replies_are_all_read() {
    let mut seen = 0;
    for file in std::fs::read_dir(lab::samples::path("servicebus")).unwrap() {
        let name = file.unwrap().file_name().into_string().unwrap();
        if name.ends_with(".xml") {
            check_recording(&name[..2], &lab::samples::read(&format!("servicebus/{name}")));
            seen += 1;
        }
    }
    assert!(seen >= 16);
}

fn check_recording(number: &str, body: &str) {
    let first = || feed(body).0.remove(0);
    let counts = || {
        let entity = first();
        [entity.active, entity.dead_letters, entity.scheduled, entity.size_bytes]
    };
    match number {
        "01" => {
            assert_eq!(counts(), [1, 1, 1, 444].map(Some));
            let settings = first().settings;
            assert_eq!((settings.retention, settings.delivery_limit), (None, Some(10)));
            assert_eq!(settings.lock_duration, Some(Duration::from_secs(60)));
            assert_eq!((first().created, first().status), (Some(1_596_236_860_890), None));
        }
        "03" => assert_eq!(counts(), [Some(1), Some(1), Some(0), None]),
        "05" => {
            assert_eq!(counts(), [0, 0, 1, 510].map(Some));
            assert_eq!((first().kind, first().settings.subscriptions), (Kind::Topic, Some(1)));
        }
        "07" => {
            let Entity { partitioned, deleted_when_idle, settings, .. } = first();
            assert!(partitioned && settings.forwards);
            assert_eq!(deleted_when_idle, Some(Duration::from_secs(600)));
            assert_eq!(settings.size_limit_bytes, Some(49_152 << 20));
            assert_eq!(settings.dead_letter_queue.as_deref(), Some("aghadh"));
        }
        "09" => assert_eq!(&*first().path, "txt/.-_123"),
        "10" | "20" => assert_eq!(feed(body), (Vec::new(), false)),
        "11" => assert!(body.contains(&super::super::tier_element("Standard"))),
        "12" => assert_eq!((first().counts(), first().deleted_when_idle), (None, None)),
        "13" => assert_eq!(parse(body.as_bytes()), Ok(Document::Missing)),
        "14" | "15" | "16" => assert_eq!(parse(body.as_bytes()), Err(NOT_ATOM)),
        "17" | "18" | "19" => assert!(matches!(feed(body), (page, true) if page.len() == 2)),
        _ => panic!("recording {number} has no expectation"),
    }
}

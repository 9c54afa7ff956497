use queuewatch::metrics;

#[test]
fn the_metric_reference_is_current() {
    lab::golden::assert_current("docs/metrics.md", &metrics::reference());
}

#[test]
fn the_configuration_reference_names_every_shared_key() {
    let page = std::fs::read_to_string(lab::repository().join("docs/configuration.md")).unwrap();
    let schema = queuewatch::config::Config::schema();
    let keys = schema["$defs"]["QueueEntry"]["properties"].as_object().unwrap();
    assert!(keys.len() > 5);
    for key in keys.keys() {
        assert!(page.contains(&format!("| `{key}` |")), "docs/configuration.md lacks {key}");
    }
}

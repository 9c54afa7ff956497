//! Generated files that are committed.

/// Fails when the file, given from the repository's root, differs. `UPDATE=1` rewrites it.
pub fn assert_current(path: &str, expected: &str) {
    let file = crate::repository().join(path);
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(&file, expected).expect("write the generated file");
    }
    let actual = std::fs::read_to_string(&file).unwrap_or_default();
    let difference = actual.lines().zip(expected.lines()).find(|(old, new)| old != new);
    assert!(
        actual == expected,
        "{path} is out of date; run this test with UPDATE=1. First difference: {difference:?}"
    );
}

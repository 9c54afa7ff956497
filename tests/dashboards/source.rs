//! The JSON against its source, and against Grafana's schemas.

use lab::grafana::NAMES;
use lab::{golden, process, repository, samples};

fn python() -> std::process::Command {
    let mut command = process::command("python3");
    command.current_dir(repository()).arg("-B");
    command
}

fn json_files(folder: &std::path::Path) -> Vec<String> {
    let entries = std::fs::read_dir(folder).unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> = names.filter(|name| name.ends_with(".json")).collect();
    names.sort();
    names
}

#[tokio::test]
#[ignore = "needs Python with grafana-foundation-sdk"]
async fn the_committed_json_is_current() {
    let folder = process::scratch();
    let mut command = python();
    command.args(["-m", "dashboards.source"]).arg(folder.path());
    process::run(command).await.success();

    let written = json_files(folder.path());
    for name in &written {
        let expected = std::fs::read_to_string(folder.path().join(name)).unwrap();
        golden::assert_current(&format!("dashboards/{name}"), &expected);
    }
    assert_eq!(json_files(&repository().join("dashboards")), written);
    assert_eq!(written.len(), NAMES.len(), "the tests must know every dashboard");
}

async fn check_schemas(file: &std::path::Path) -> process::Output {
    let mut command = python();
    command.arg("tests/dashboards/check_schemas.py").arg(samples::path("grafana")).arg(file);
    process::run(command).await
}

#[tokio::test]
#[ignore = "needs Python with jsonschema, and ../shared/samples"]
async fn recorded_schemas_accept_the_dashboards_and_refuse_a_misspelling() {
    let file = |name| repository().join(format!("dashboards/queuewatch-{name}.json"));
    for name in NAMES {
        check_schemas(&file(name)).await.success();
    }

    let folder = process::scratch();
    let misspelt = folder.path().join("misspelt.json");
    let keys = ["gridPos", "colorMode", "lineWidth"];
    let json = std::fs::read_to_string(file("outbox")).unwrap();
    let json = keys.iter().fold(json, |json, key| json.replace(key, &format!("{key}x")));
    std::fs::write(&misspelt, json).unwrap();
    let output = check_schemas(&misspelt).await;
    assert_eq!(output.code, Some(1));
    assert!(keys.iter().all(|key| output.stdout.contains(&format!("{key}x"))), "{output:?}");
}

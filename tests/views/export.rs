//! `queuewatch export` and `queuewatch completions`.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use crate::assert_has;

fn files(folder: &Path, endings: &[&str]) -> BTreeMap<String, String> {
    let names = std::fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let names = names.filter(|name| endings.iter().any(|ending| name.ends_with(ending)));
    names.map(|name| (name.clone(), std::fs::read_to_string(folder.join(name)).unwrap())).collect()
}

async fn export(args: &[&str]) -> lab::process::Output {
    lab::queuewatch!().args(&["export"]).run(args).await
}

/// Every rule of one rule file.
pub fn rules(text: &str) -> Vec<Value> {
    let file: Value = serde_saphyr::from_str(text).unwrap();
    let groups = file["groups"].as_array().unwrap();
    groups.iter().flat_map(|group| group["rules"].as_array().unwrap().clone()).collect()
}

#[tokio::test]
async fn the_written_files_are_the_repositorys_own() {
    let cases: [(&str, &str, &[&str]); 3] = [
        ("rules", "alerts", &[".rules.yml"]),
        ("alertmanager", "alerts", &["alertmanager.yml", ".tmpl"]),
        ("dashboards", "dashboards", &[".json"]),
    ];
    for (what, source, endings) in cases {
        let folder = lab::process::scratch();
        let output = folder.path().join("new/folder");
        export(&[what, "--output", output.to_str().unwrap()]).await.success();
        let expected = files(&lab::repository().join(source), endings);
        assert!(expected.len() > 1 && files(&output, &[""]) == expected, "{what}");
    }
}

#[tokio::test]
async fn an_edited_file_is_replaced_only_by_force() {
    let folder = lab::process::scratch();
    let args = ["dashboards", "-o", folder.path().to_str().unwrap()];
    let written = export(&args).await.success();
    export(&args).await.success();
    let edited = written.lines().last().unwrap();
    std::fs::write(edited, "mine").unwrap();
    let refused = export(&args).await;
    assert_has(&refused.stderr, &[edited, "--force"]);
    assert_eq!((refused.code, std::fs::read_to_string(edited).unwrap()), (Some(2), "mine".into()));
    export(&[&args[..], &["--force"]].concat()).await.success();
    assert_ne!(std::fs::read_to_string(edited).unwrap(), "mine");
}

#[tokio::test]
#[ignore = "needs promtool"]
async fn the_printed_rules_are_one_valid_file_that_links_to_the_given_runbooks() {
    let shipped = files(&lab::repository().join("alerts"), &[".rules.yml"]);
    let shipped: Vec<_> = shipped.values().flat_map(|text| rules(text)).collect();
    assert!(rules(&export(&["rules"]).await.success()) == shipped);

    let base = "https://wiki.example.com/it's {{ours}}/";
    let text = export(&["rules", "--error-budget", "--runbook-base-url", base]).await.success();
    let all = rules(&text);
    assert!(all.len() > shipped.len());
    for rule in all.iter().filter(|rule| rule["alert"].is_string()) {
        let link = format!(
            "https://wiki.example.com/it%27s%20%7B%7Bours%7D%7D/{}.md",
            rule["alert"].as_str().unwrap()
        );
        assert_eq!(rule["annotations"]["runbook_url"], link);
    }
    let folder = lab::process::scratch();
    std::fs::write(folder.path().join("rules.yml"), text).unwrap();
    let mut promtool = lab::process::command("promtool");
    promtool.current_dir(folder.path()).args(["check", "rules", "rules.yml"]);
    assert_has(
        &lab::process::run(promtool).await.success(),
        &[&format!("{} rules found", all.len())],
    );

    assert_eq!(export(&["rules", "--runbook-base-url", "wiki/runbooks"]).await.code, Some(2));
}

#[tokio::test]
async fn the_schema_describes_each_list_and_refuses_unknown_keys() {
    let schema: Value = serde_json::from_str(&export(&["schema"]).await.success()).unwrap();
    let lists: Vec<_> = schema["properties"].as_object().unwrap().keys().collect();
    assert_eq!(lists, ["outbox", "queues", "servicebus", "sqs"]);
    assert_eq!(schema["additionalProperties"], false);
}

#[tokio::test]
async fn bash_completes_commands_and_flags() {
    let script = lab::queuewatch!().run(&["completions", "bash"]).await.success();
    for (words, expected) in
        [("queuewatch sta", "status\n"), ("queuewatch dlq --rea", "--reason\n")]
    {
        let mut bash = lab::process::command("bash");
        let folder = lab::process::scratch();
        std::fs::write(folder.path().join("completions"), &script).unwrap();
        bash.current_dir(folder.path()).arg("-c").arg(format!(
            ". ./completions; COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); \
             _queuewatch queuewatch ${{COMP_WORDS[-1]}} ${{COMP_WORDS[-2]}}; echo ${{COMPREPLY[*]}}"
        ));
        assert_eq!(lab::process::run(bash).await.success(), expected);
    }
}

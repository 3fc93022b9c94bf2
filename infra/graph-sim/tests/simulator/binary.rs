use std::collections::HashMap;
use std::process::Stdio;

use serde_json::json;
use svc_graph_sim::Content;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use crate::fixture::{client, send, text};

const PROGRAM: &str = env!("CARGO_BIN_EXE_graph-sim");

#[tokio::test]
async fn the_binary_prints_working_settings_and_takes_control_requests() {
    let directory = tempfile::tempdir().unwrap();
    let mut command = Command::new(PROGRAM);
    command
        .args(["--env-file", "env"])
        .current_dir(&directory)
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut child = command.kill_on_drop(true).spawn().unwrap();
    let (mut output, mut printed) = (BufReader::new(child.stdout.take().unwrap()), String::new());
    for _ in 0..5 {
        output.read_line(&mut printed).await.unwrap();
    }
    assert_eq!(std::fs::read_to_string(directory.path().join("env")).unwrap(), printed);
    let settings: HashMap<_, _> = printed
        .lines()
        .filter_map(|line| line.strip_prefix("export SVC_")?.split_once('='))
        .collect();
    let (http, origin) = (client(), settings["LOGIN_URL"]);

    let control = async |path, body| {
        send(http.post(format!("{origin}/_sim/{path}")).json(&body)).await.status
    };
    assert_eq!(control("users", json!({ "user": "cy@example.com" })).await, 201);
    assert_eq!(
        control(
            "files",
            json!({ "user": "cy@example.com", "path": "a/b", "size": 999, "seed": 7 })
        )
        .await,
        201
    );
    assert_eq!(
        control("files", json!({ "user": "nobody@example.com", "path": "a", "size": 1 })).await,
        404
    );
    assert_eq!(control("files", json!({ "user": "cy@example.com" })).await, 400);
    let messages = json!({ "user": "cy@example.com", "folder": "Inbox/New", "count": 2 });
    assert_eq!(control("messages", messages).await, 201);
    assert_eq!(control("messages", json!({ "user": "nobody@example.com" })).await, 404);
    for (user, count) in [("cy", 2), ("ada", 16)] {
        let listed =
            send(http.get(format!("{origin}/_sim/messages?user={user}@example.com"))).await;
        assert_eq!(listed.json["messages"].as_array().unwrap().len(), count);
    }

    let form = [
        ("grant_type", "client_credentials"),
        ("client_id", settings["CLIENT_ID"]),
        ("client_secret", settings["CLIENT_SECRET"]),
        ("scope", &format!("{origin}/.default")),
    ];
    let grant = send(
        http.post(format!("{origin}/{}/oauth2/v2.0/token", settings["TENANT_ID"])).form(&form),
    )
    .await
    .json;
    let content = http
        .get(format!("{}/users/cy@example.com/drive/root:/a/b:/content", settings["GRAPH_URL"]));
    let download = send(content.bearer_auth(text(&grant["access_token"]))).await;
    assert_eq!(Content::from(download.body), Content::generated(999, 7));
    let counters = send(http.get(format!("{origin}/_sim/counters"))).await.json;
    assert!(
        counters["total"]["requests"] == 2
            && counters["by_kind"]["download"]["bytes_served"] == 999
    );
}

#[tokio::test]
async fn a_missing_directory_is_named() {
    let output =
        Command::new(PROGRAM).args(["--from", "no-such-directory"]).output().await.unwrap();
    assert!(!output.status.success() && output.stdout.is_empty());
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot serve no-such-directory"));
}

//! What a user of the local stack has to hand: the `svc` binary, `cargo lambda invoke`, and the
//! simulated tenant.

use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;
use serde_json::{Value, json};
use tokio::process::Command;

use crate::setting;

const POLL: Duration = Duration::from_millis(500);
/// Only so that a broken stack fails the test instead of hanging it.
pub const GIVE_UP_AFTER: Duration = Duration::from_secs(600);

pub fn repository_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Runs `svc --json`, and returns its exit code and its document.
pub async fn svc(arguments: &[&str]) -> (i32, Value) {
    run_svc(arguments, |_| {}).await
}

/// The same with these settings, and none of those that the local stack exports.
pub async fn svc_with(settings: &[(&str, String)], arguments: &str) -> (i32, Value) {
    let replace_settings = |command: &mut Command| {
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("SVC_")) {
            command.env_remove(name);
        }
        command.envs(settings.iter().cloned());
    };
    run_svc(&arguments.split_whitespace().collect::<Vec<_>>(), replace_settings).await
}

async fn run_svc(arguments: &[&str], prepare: impl FnOnce(&mut Command)) -> (i32, Value) {
    let home = tempfile::tempdir().unwrap();
    // Test binaries are in target/debug/deps.
    let binary: PathBuf = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("svc");
    let mut command = Command::new(binary);
    prepare(&mut command);
    command
        .arg("--json")
        .args(arguments)
        .current_dir(home.path())
        .env("SVC_STATE_DIR", home.path());
    command.env("SVC_CONFIG_DIR", home.path());
    json_of(command).await
}

/// Invokes a function through cargo-lambda, and returns its reply.
pub async fn invoke(function: &str, event: &Path) -> Value {
    let mut command = Command::new("cargo");
    command.args(["lambda", "invoke", function, "--data-file"]).arg(event);
    let (code, reply) = json_of(command).await;
    assert_eq!(code, 0, "{reply}");
    reply
}

async fn json_of(mut command: Command) -> (i32, Value) {
    let output = tokio::time::timeout(GIVE_UP_AFTER, command.kill_on_drop(true).output())
        .await
        .unwrap()
        .unwrap();
    let document = serde_json::from_slice(&output.stdout)
        .unwrap_or_else(|_| panic!("{command:?}: {output:?}"));
    (output.status.code().unwrap(), document)
}

/// Waits for the job of a type and an owner that something else has started, and returns what
/// `jobs wait` does.
pub async fn job_of(kind: &str, owner_id: &str) -> (i32, Value) {
    let is_wanted = |job: &&Value| {
        job["type"] == kind && (job["owner_id"] == owner_id || job["site_id"] == owner_id)
    };
    let appears = async {
        loop {
            if let Some(job) =
                svc(&["jobs", "list"]).await.1.as_array().unwrap().iter().find(is_wanted)
            {
                return job["job_id"].as_str().unwrap().to_owned();
            }
            tokio::time::sleep(POLL).await;
        }
    };
    svc(&["jobs", "wait", &tokio::time::timeout(GIVE_UP_AFTER, appears).await.unwrap()]).await
}

/// A client of the simulator that shares no code with svc.
pub struct Microsoft365 {
    http: reqwest::Client,
    token: String,
}

impl Microsoft365 {
    pub async fn sign_in() -> Self {
        let (http, login) =
            (reqwest::Client::builder().no_proxy().build().unwrap(), setting("SVC_LOGIN_URL"));
        let form = [
            ("grant_type", "client_credentials".to_owned()),
            ("client_id", setting("SVC_CLIENT_ID")),
            ("client_secret", setting("SVC_CLIENT_SECRET")),
            ("scope", format!("{login}/.default")),
        ];
        let request = http
            .post(format!("{login}/{}/oauth2/v2.0/token", setting("SVC_TENANT_ID")))
            .form(&form);
        let grant: Value = request.send().await.unwrap().json().await.unwrap();
        Self { http, token: grant["access_token"].as_str().unwrap().to_owned() }
    }

    /// Adds a user who has generated files of these sizes, and returns the user's id.
    pub async fn add_user(&self, address: &str, files: &[(&str, u64)]) -> String {
        let user = self.control("users", json!({"user": address})).await;
        for (path, size) in files {
            self.control(
                "files",
                json!({"user": address, "path": path, "size": size, "seed": size}),
            )
            .await;
        }
        user["id"].as_str().unwrap().to_owned()
    }

    /// Delivers generated messages of about `size` bytes to a user's inbox.
    pub async fn deliver(&self, address: &str, subject: &str, count: u64, size: u64) {
        let messages = json!({"user": address, "subject": subject, "count": count, "size": size});
        self.control("messages", messages).await;
    }

    /// A mailbox's `messages`, and how much `sent_mail` svc has caused.
    pub async fn mailbox(&self, address: &str) -> Value {
        let url = format!("{}/_sim/messages?user={address}", setting("SVC_LOGIN_URL"));
        self.http.get(url).send().await.unwrap().error_for_status().unwrap().json().await.unwrap()
    }

    pub async fn get(&self, path: &str) -> Value {
        serde_json::from_slice(&self.bytes(path).await).unwrap()
    }

    /// The path of an item in a user's OneDrive.
    pub async fn item(&self, address: &str, path: &str) -> String {
        let drive = self.get(&format!("/users/{address}/drive")).await;
        format!("/drives/{}/root:{path}:", drive["id"].as_str().unwrap())
    }

    pub async fn content(&self, address: &str, path: &str) -> Bytes {
        self.bytes(&format!("{}/content", self.item(address, path).await)).await
    }

    /// Makes or replaces a file in a user's OneDrive.
    pub async fn write(&self, address: &str, path: &str, content: &'static str) {
        let url = format!("{}{}/content", setting("SVC_GRAPH_URL"), self.item(address, path).await);
        self.http
            .put(url)
            .bearer_auth(&self.token)
            .body(content)
            .send()
            .await
            .unwrap()
            .error_for_status()
            .unwrap();
    }

    async fn bytes(&self, path: &str) -> Bytes {
        let request =
            self.http.get(format!("{}{path}", setting("SVC_GRAPH_URL"))).bearer_auth(&self.token);
        request.send().await.unwrap().error_for_status().unwrap().bytes().await.unwrap()
    }

    async fn control(&self, what: &str, body: Value) -> Value {
        let request =
            self.http.post(format!("{}/_sim/{what}", setting("SVC_LOGIN_URL"))).json(&body);
        request.send().await.unwrap().error_for_status().unwrap().json().await.unwrap()
    }
}

//! A server on loopback that stands for a webhook, or for a service that watches cron jobs.

use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use crate::scripted_aws::{Reply, Request, read_message};

/// Records every request, and gives each the same reply.
pub struct Receiver {
    address: String,
    status: Arc<AtomicU16>,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Receiver {
    /// Starts one that answers 200.
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let (status, requests) = (Arc::new(AtomicU16::new(200)), Arc::<Mutex<Vec<_>>>::default());
        let (reply, seen) = (status.clone(), requests.clone());
        tokio::spawn(async move {
            loop {
                let mut connection = BufReader::new(listener.accept().await.unwrap().0);
                let (head, body) = read_message(&mut connection).await.unwrap();
                seen.lock().unwrap().push(Request { head, body: String::from_utf8(body).unwrap() });
                let reply = Reply::new(reply.load(Ordering::Relaxed), &["location: /moved"], "");
                connection.write_all(reply.0.as_bytes()).await.unwrap();
            }
        });
        Self { address, status, requests }
    }

    /// Returns the URL of a path, which begins with a slash.
    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    /// Changes the status of its replies.
    pub fn answer(&self, status: u16) {
        self.status.store(status, Ordering::Relaxed);
    }

    /// Returns the requests since this was last called.
    pub fn take(&self) -> Vec<Request> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

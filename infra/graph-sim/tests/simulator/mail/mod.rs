//! Exchange Online: mail, calendars and contacts.

mod access;
mod calendar;
mod delta;
mod folders;
mod limits;
mod reading;
mod writing;

use reqwest::Method;
use serde_json::Value;
use svc_graph_sim::{MailOptions, Mailbox};

use crate::fixture::{Fixture, Pages, Reply, send};

const ADA: &str = "/users/ada@example.com";

/// A client that asks for immutable ids, and Ada's empty mailbox.
async fn start() -> (Fixture, Mailbox) {
    start_with(|_| {}).await
}

async fn start_with(change: impl FnOnce(&mut MailOptions)) -> (Fixture, Mailbox) {
    let mut f = Fixture::with(|options| change(&mut options.mail)).await;
    let prefer = ("prefer".parse().unwrap(), "IdType=\"ImmutableId\"".parse().unwrap());
    let client = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    f.http = client.default_headers([prefer].into_iter().collect()).build().unwrap();
    let mailbox = f.user.mailbox();
    (f, mailbox)
}

/// Each takes a path within Ada's mailbox.
impl Fixture {
    async fn read(&self, path: &str) -> Reply {
        self.get(&format!("{ADA}/{path}")).await
    }

    /// `preference` replaces the one for immutable ids.
    async fn read_preferring(&self, path: &str, preference: &str) -> Reply {
        send(self.request(Method::GET, &format!("{ADA}/{path}")).header("prefer", preference)).await
    }

    async fn list(&self, path: &str) -> Pages {
        self.pages(&format!("{ADA}/{path}")).await
    }

    async fn create(&self, path: &str, body: Value) -> Reply {
        self.post(&format!("{ADA}/{path}"), body).await
    }
}

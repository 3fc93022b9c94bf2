//! A proxy in front of a real S3 server, which makes it behave as another server does.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::scripted_aws::{Reply, header, read_message};

/// The request line and the headers of a request.
pub struct Head(String);

impl Head {
    /// Whether it has this method, and `part` in its path or query.
    pub fn is(&self, method: &str, part: &str) -> bool {
        self.0.starts_with(method) && self.0.lines().next().is_some_and(|line| line.contains(part))
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        header(&self.0, name)
    }
}

/// What the proxy does with a request.
pub enum Handling {
    Pass,
    /// Passes it on without these headers. Only a server that checks no signature takes that.
    PassWithout(&'static [&'static str]),
    /// Passes it on with a bit of its body flipped.
    PassDamaged,
    /// Passes it on late, as a proxy with a slow connection does.
    PassAfter(Duration),
    /// Replies to it, and the server never sees it.
    Answer(Reply),
    /// Passes it on, and gives this reply in place of the server's.
    PassAndAnswer(Reply),
    /// Reads all of it, and never replies.
    Hang,
}

type Rule = Arc<dyn Fn(&Head) -> Handling + Send + Sync>;

pub struct S3Proxy {
    pub url: String,
    rule: Arc<Mutex<Rule>>,
}

impl S3Proxy {
    /// Passes everything on to the server at `upstream`, until it is given a rule.
    pub async fn start(upstream: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let rule = Arc::new(Mutex::new(Arc::new(|_: &Head| Handling::Pass) as Rule));
        let (rules, upstream) = (rule.clone(), upstream.trim_start_matches("http://").to_owned());
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(proxy(BufReader::new(client), upstream.clone(), rules.clone()));
            }
        });
        Self { url, rule }
    }

    /// Sets the rule for the requests that follow.
    pub fn set(&self, rule: impl Fn(&Head) -> Handling + Send + Sync + 'static) {
        *self.rule.lock().unwrap() = Arc::new(rule);
    }
}

async fn proxy(
    mut client: BufReader<TcpStream>,
    upstream: String,
    rule: Arc<Mutex<Rule>>,
) -> std::io::Result<()> {
    let (head, mut body) = read_message(&mut client).await?;
    if head.is_empty() {
        return Ok(());
    }
    let (head, rule) = (Head(head), rule.lock().unwrap().clone());
    let reply = match rule(&head) {
        Handling::Pass => forward(&upstream, &head, &body, &[]).await?,
        Handling::PassWithout(headers) => forward(&upstream, &head, &body, headers).await?,
        Handling::PassDamaged => {
            if let Some(byte) = body.last_mut() {
                *byte ^= 1;
            }
            forward(&upstream, &head, &body, &[]).await?
        }
        Handling::PassAfter(delay) => {
            tokio::time::sleep(delay).await;
            forward(&upstream, &head, &body, &[]).await?
        }
        Handling::Answer(reply) => reply.0.into(),
        Handling::PassAndAnswer(reply) => {
            forward(&upstream, &head, &body, &[]).await.map(|_| reply.0.into())?
        }
        Handling::Hang => return client.read(&mut [0]).await.map(drop),
    };
    client.write_all(&reply).await
}

async fn forward(
    upstream: &str,
    head: &Head,
    body: &[u8],
    without: &[&str],
) -> std::io::Result<Vec<u8>> {
    let is_kept =
        |line: &&str| !line.is_empty() && without.iter().all(|name| header(line, name).is_none());
    let lines: Vec<_> =
        head.0.lines().filter(is_kept).chain(["connection: close", "", ""]).collect();
    let mut server = TcpStream::connect(upstream).await?;
    server.write_all(&[lines.join("\r\n").as_bytes(), body].concat()).await?;
    let mut reply = Vec::new();
    server.read_to_end(&mut reply).await?;
    Ok(reply)
}

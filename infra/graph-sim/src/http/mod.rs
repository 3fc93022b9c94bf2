//! The two HTTP origins, and the handlers behind them.
//!
//! It may import `model` and the crate's plain types, but not `api`.

mod assertion;
mod auth;
mod call;
mod control;
mod delta;
mod directory;
mod download;
mod exchange;
mod items;
mod lists;
mod mail;
mod pace;
mod paging;
mod permissions;
mod proxy;
mod render;
mod reply;
mod route;
mod share;
mod shared_facet;
mod signed_url;
mod tls;
mod upload;
mod wire;

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};

use axum::Router;
use axum::extract::Request;
use axum::serve::{Listener, ListenerExt};
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Runtime};

pub use self::proxy::Proxy;
use crate::Options;
use crate::model::{Shared, World};

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    /// Sign-in, Graph and the control API.
    Graph,
    /// Download and upload URLs.
    Content,
}

/// Serves until dropped.
pub(crate) struct Server {
    pub world: Shared,
    runtime: Option<Runtime>,
}

impl Server {
    /// Listens on loopback: sign-in and Graph on `port`, and transfers on any free port.
    pub fn start(port: u16, options: Options) -> io::Result<Self> {
        let graph = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        let content = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let url = |listener: &TcpListener| {
            listener.local_addr().map(|address| format!("http://{address}"))
        };
        let server = Self::new(World::new(options, [url(&graph)?, url(&graph)?, url(&content)?]))?;
        let _context = server.runtime.as_ref().map(Runtime::enter);
        server.serve(asynchronous(graph)?, Origin::Graph);
        server.serve(asynchronous(content)?, Origin::Content);
        Ok(server)
    }

    /// Serves under Microsoft's host names, reachable only through the returned proxy.
    pub fn start_behind_proxy(options: Options) -> io::Result<(Self, Proxy)> {
        let transfer = options.transfer.clone();
        let server = Self::new(World::new(
            options,
            proxy::hosts(&transfer).map(|host| format!("https://{host}")),
        ))?;
        let _context = server.runtime.as_ref().map(Runtime::enter);
        let (proxy, graph, content) =
            proxy::start(asynchronous(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?)?, &transfer)?;
        server.serve(graph, Origin::Graph);
        server.serve(content, Origin::Content);
        Ok((server, proxy))
    }

    fn new(world: World) -> io::Result<Self> {
        let runtime = Builder::new_multi_thread()
            .worker_threads(2)
            .thread_name("graph-sim")
            .enable_all()
            .build()?;
        Ok(Self { world: Shared::new(world), runtime: Some(runtime) })
    }

    fn serve(&self, listener: impl Listener<Addr = SocketAddr>, origin: Origin) {
        let world = self.world.clone();
        let router =
            Router::new().fallback(move |request: Request| exchange::serve(world, origin, request));
        tokio::spawn(axum::serve(listener, router).into_future());
    }
}

fn asynchronous(
    listener: TcpListener,
) -> io::Result<impl Listener<Io = TcpStream, Addr = SocketAddr>> {
    listener.set_nonblocking(true)?;
    // Head and body are separate writes; Nagle's algorithm would hold the second back.
    Ok(tokio::net::TcpListener::from_std(listener)?.tap_io(|stream| drop(stream.set_nodelay(true))))
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            // A plain drop would block, which is not allowed inside another runtime.
            runtime.shutdown_background();
        }
        // Hooks hold handles to the world that holds them, and spilled uploads go only when it
        // does.
        let _rules = std::mem::take(&mut self.world.lock().rules);
    }
}

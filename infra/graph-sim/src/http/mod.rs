//! The two HTTP origins, and the handlers behind them.

mod assertion;
mod auth;
mod call;
mod control;
mod delta;
mod directory;
mod download;
mod exchange;
mod items;
mod paging;
mod render;
mod reply;
mod route;
mod ticket;
mod upload;
mod wire;

use std::io;
use std::net::{Ipv4Addr, TcpListener};

use axum::Router;
use axum::extract::Request;
use axum::serve::ListenerExt;
use tokio::runtime::{Builder, Runtime};

use crate::Options;
use crate::model::{Shared, World};

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    /// Sign-in, Graph and the control API.
    Graph,
    /// Download and upload URLs, which carry their own authority.
    Content,
}

/// Serves until dropped.
pub(crate) struct Server {
    pub world: Shared,
    runtime: Option<Runtime>,
}

impl Server {
    pub fn start(port: u16, options: Options) -> io::Result<Self> {
        let graph = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        let content = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let url = |listener: &TcpListener| listener.local_addr().map(|address| format!("http://{address}"));
        let world = Shared::new(World::new(options, url(&graph)?, url(&content)?));
        let runtime = Builder::new_multi_thread().worker_threads(2).thread_name("graph-sim").enable_all().build()?;
        let handle = runtime.handle().clone();
        let server = Self { world, runtime: Some(runtime) };
        let _context = handle.enter();
        server.listen(graph, Origin::Graph)?;
        server.listen(content, Origin::Content)?;
        Ok(server)
    }

    fn listen(&self, listener: TcpListener, origin: Origin) -> io::Result<()> {
        listener.set_nonblocking(true)?;
        // Head and body are separate writes; Nagle's algorithm would hold the second back.
        let listener = tokio::net::TcpListener::from_std(listener)?.tap_io(|stream| drop(stream.set_nodelay(true)));
        let world = self.world.clone();
        let router = Router::new().fallback(move |request: Request| exchange::serve(world, origin, request));
        tokio::spawn(axum::serve(listener, router).into_future());
        Ok(())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            // A plain drop would block, which is not allowed inside another runtime.
            runtime.shutdown_background();
        }
        // Hooks hold handles to the world that holds them, and spilled uploads go only when it does.
        let _rules = std::mem::take(&mut self.world.lock().rules);
    }
}

//! Connections: accepted within a bound, and closed only between requests.

use std::{
    collections::VecDeque,
    io::{
        self,
        ErrorKind::{AddrInUse, AddrNotAvailable, PermissionDenied},
    },
    net::SocketAddr,
    time::Duration,
};

use axum::Router;
use hodei_k8s::{KubernetesProvider, OpenFiles};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    task::AbortHandle,
    time::{Instant, sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::tls::Certificate;

const MAX_CONNECTIONS: usize = 16_384;
/// Connections past the bound, which get one answer: a probe's, or a refusal. The oldest gives way.
const SPARE: usize = 32;
/// While there is no room, connections older than this are closed as soon as they are idle.
const CROWDED_AGE: Duration = Duration::from_secs(1);
const MAX_HEAD: usize = 64 << 10;
const HANDSHAKE: Duration = Duration::from_secs(10);
/// How long a connection may be idle. It is above the usual clients', so that they close first.
const IDLE: Duration = Duration::from_mins(2);
/// The pause after a failure to accept, such as for want of file descriptors.
const PAUSE: Duration = Duration::from_millis(100);

/// How many connections fit. Each may need another to the API server, as a log does.
pub(crate) fn capacity(files: OpenFiles) -> usize {
    (files.limit.saturating_sub(files.needed + SPARE) / 2).clamp(8, MAX_CONNECTIONS)
}

pub(crate) struct Listener {
    socket: TcpListener,
    tls: Option<Certificate>,
}

impl Listener {
    /// `flag` has chosen the address, and the log says `lead` before it.
    pub async fn bind(
        address: SocketAddr,
        tls: Option<Certificate>,
        (flag, lead): (&str, &str),
    ) -> Result<Self, String> {
        let refuse = |error: io::Error| match error.kind() {
            AddrInUse | AddrNotAvailable | PermissionDenied => {
                format!("can't listen on {address}: {error}; name another with {flag}")
            }
            _ => format!("can't listen on {address}: {error}"),
        };
        let socket = TcpListener::bind(address).await.map_err(refuse)?;
        let scheme = if tls.is_some() { "https" } else { "http" };
        tracing::info!("{lead} {scheme}://{}", socket.local_addr().map_err(refuse)?);
        Ok(Self { socket, tls })
    }

    /// Returns once it is `closing` and every connection has ended.
    pub async fn serve(
        self,
        [router, spare_router]: [Router; 2],
        provider: KubernetesProvider,
        closing: CancellationToken,
    ) {
        let (connections, mut spares) = (TaskTracker::new(), VecDeque::<AbortHandle>::new());
        let (mut older, mut newer, mut turned) =
            (closing.child_token(), closing.child_token(), Instant::now());
        while let Some(accepted) = closing.run_until_cancelled(self.socket.accept()).await {
            let Ok((stream, _)) = accepted.inspect_err(|error| tracing::warn!("can't accept: {error}"))
            else {
                sleep(PAUSE).await;
                continue;
            };
            let _ = stream.set_nodelay(true);
            let tls = self.tls.as_ref().map(|tls| tls.get());
            if connections.len() < capacity(provider.open_files()) {
                connections.spawn(open(stream, tls, (router.clone(), true), newer.clone()));
                continue;
            }
            if turned.elapsed() >= CROWDED_AGE {
                older.cancel();
                (older, newer, turned) = (newer, closing.child_token(), Instant::now());
            }
            spares.retain(|spare| !spare.is_finished());
            if spares.len() == SPARE {
                spares.pop_front().iter().for_each(AbortHandle::abort);
            }
            let answer = open(stream, tls, (spare_router.clone(), false), closing.clone());
            spares.push_back(tokio::spawn(timeout(HANDSHAKE, answer)).abort_handle());
            // Those that are closed give their files back before another is accepted.
            tokio::task::yield_now().await;
        }
        drop(self);
        connections.close();
        connections.wait().await;
    }
}

/// The routes, and whether a connection may make more than one request.
type Offer = (Router, bool);

async fn open(stream: TcpStream, tls: Option<TlsAcceptor>, offer: Offer, closing: CancellationToken) {
    let Some(tls) = tls else { return converse(stream, offer, &closing).await };
    if let Some(Ok(Ok(stream))) = closing.run_until_cancelled(timeout(HANDSHAKE, tls.accept(stream))).await {
        converse(stream, offer, &closing).await;
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin + 'static,
    (router, keeps_alive): Offer,
    closing: &CancellationToken,
) {
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .keep_alive(keeps_alive)
        .header_read_timeout(IDLE)
        .max_buf_size(MAX_HEAD)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
    let mut connection = std::pin::pin!(connection);
    if closing.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}

//! Accepts connections, and carries out each request's verdict.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderValue, Request, Response, StatusCode, header};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use kube::client::Body;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::reply::{self, Broken, Fuse, Relay, Reply};
use super::state::{Shared, Verdict};
use super::{Fault, SeenRequest};

/// Runs until dropped, which closes every connection.
pub(super) async fn serve(listener: TcpListener, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    loop {
        match listener.accept().await {
            Ok((socket, _)) => {
                let _ = socket.set_nodelay(true);
                let shared = shared.clone();
                let service = service_fn(move |request| answer(shared.clone(), request));
                connections.spawn(
                    http1::Builder::new().serve_connection(TokioIo::new(socket), service).with_upgrades(),
                );
            }
            Err(error) => {
                eprintln!("fault proxy: accepting a connection: {error}");
                sleep(Duration::from_millis(100)).await;
            }
        }
        while connections.try_join_next().is_some() {}
    }
}

async fn answer(shared: Arc<Shared>, mut request: Request<Incoming>) -> Result<Reply, Broken> {
    let mut cuts = shared.cuts.subscribe();
    let near = request.headers().contains_key(header::UPGRADE).then(|| hyper::upgrade::on(&mut request));
    let mut request = read_whole(request).await?;
    if near.is_some() {
        request.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
    }
    let seen = SeenRequest {
        method: request.method().to_string(),
        path: request.uri().path().into(),
        query: request.uri().query().unwrap_or_default().into(),
        fault: None,
    };
    let Verdict { fault, rule, mut random } = shared.judge(&seen);

    let delay = match &fault {
        Some(Fault::DropRequest) => return Err(Broken),
        Some(Fault::TooManyRequests) => return Ok(reply::too_many_requests()),
        Some(Fault::ServerError) => {
            return Ok(reply::refusal(500, "InternalError", "server error (injected)"));
        }
        Some(Fault::Gone) => return Ok(reply::gone()),
        Some(Fault::GoneEvent) => return Ok(reply::gone_event()),
        Some(Fault::Refuse { code, reason, message }) => return Ok(reply::refusal(*code, reason, message)),
        Some(Fault::BlackHole) => {
            let rule = rule.expect("only rules make black holes");
            tokio::select! {
                _ = cuts.changed() => return Err(Broken),
                () = shared.removal_of(rule) => return Err(Broken),
            }
        }
        Some(Fault::DelayRequest(delay)) => Some(*delay),
        Some(Fault::DropReply | Fault::DelayReply(_) | Fault::CutReply) | None => None,
    };

    let mut response = forward(&shared, request, delay).await?;
    if let Some(near) = near.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS) {
        tokio::spawn(tunnel(near, hyper::upgrade::on(&mut response), shared.cuts.subscribe()));
    }
    let (mut head, body) = response.into_parts();
    head.headers.remove(header::TRANSFER_ENCODING);
    let mut fuse = None;
    match fault {
        Some(Fault::DropReply) => return Err(Broken),
        Some(Fault::DelayReply(delay)) => sleep(delay).await,
        Some(Fault::CutReply) if seen.is_stream() => fuse = Some(Fuse::light(&mut random)),
        Some(Fault::CutReply) => return Ok(Response::from_parts(head, reply::first_half(body).await?)),
        _ => {}
    }
    Ok(Response::from_parts(head, Relay { body, request: seen, shared, cuts, fuse }.into_body()))
}

/// Passes an exec's connection on, until streams are cut.
async fn tunnel<T>(near: OnUpgrade, far: OnUpgrade, mut cuts: tokio::sync::watch::Receiver<T>) {
    let Ok((near, far)) = tokio::try_join!(near, far) else { return };
    let (mut near, mut far) = (TokioIo::new(near), TokioIo::new(far));
    tokio::select! {
        _ = tokio::io::copy_bidirectional(&mut near, &mut far) => {}
        _ = cuts.changed() => {}
    }
}

/// Also takes off the headers that belong to this hop, so that the upstream client sets its own.
async fn read_whole(request: Request<Incoming>) -> Result<Request<Body>, Broken> {
    let (mut head, body) = request.into_parts();
    for name in [
        header::ACCEPT_ENCODING,
        header::AUTHORIZATION,
        header::CONNECTION,
        header::HOST,
        header::TRANSFER_ENCODING,
    ] {
        head.headers.remove(name);
    }
    Ok(Request::from_parts(head, body.collect().await.map_err(|_| Broken)?.to_bytes().into()))
}

/// In a task of its own, which goes on when the client hangs up.
async fn forward(
    shared: &Shared,
    request: Request<Body>,
    delay: Option<Duration>,
) -> Result<Response<Body>, Broken> {
    let upstream = shared.upstream.clone();
    let sent = tokio::spawn(async move {
        if let Some(delay) = delay {
            sleep(delay).await;
        }
        upstream.send(request).await.map_err(|_| Broken)
    });
    sent.await.map_err(|_| Broken)?
}

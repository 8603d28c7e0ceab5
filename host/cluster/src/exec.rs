//! Runs a command in a container, over Kubernetes' WebSocket protocol. Each message begins with its channel's number.
//!
//! kube's own `AttachedProcess` ends its output in the same way whether the command exited or the connection was cut.

use std::{io, time::Duration};

use bytes::Bytes;
use futures::{
    Sink, SinkExt, StreamExt, future,
    stream::{self, BoxStream},
};
use hodei_k8s_core::{object::items, text};
use serde_json::Value;
use tokio_tungstenite::tungstenite::Message;

use crate::{Cluster, ClusterError, ClusterErrorKind, Collection, transport::Request};

const STDIN: u8 = 0;
const STDOUT: u8 = 1;
const STDERR: u8 = 2;
const STATUS: u8 = 3;
/// Closes the channel that is named next.
const CLOSE: u8 = 255;
/// The most input in one message. The API server holds each in memory.
const MAX_MESSAGE: usize = 64 << 10;
/// Keeps proxies from closing the connection of a command that is quiet.
const PING_EVERY: Duration = Duration::from_secs(15);

/// A command's standard input.
pub type Stdin = BoxStream<'static, io::Result<Bytes>>;

/// What a command gives.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum ExecOutput {
    /// Some of its standard output.
    Stdout(Bytes),
    /// Some of its standard error.
    Stderr(Bytes),
    /// Its exit code, which comes last.
    Exit(i32),
}

fn cut(why: &str) -> ClusterError {
    let message =
        format!("{why} before the command had ended: its output is incomplete, and it may still be running");
    ClusterError::new(ClusterErrorKind::Interrupted, message)
}

fn exit_code(status: &[u8]) -> Result<ExecOutput, ClusterError> {
    let status: Value = serde_json::from_slice(status).unwrap_or_default();
    let cause = items(&status["details"]["causes"]).find(|cause| cause["reason"] == "ExitCode");
    let code = cause
        .and_then(|cause| cause["message"].as_str()?.parse().ok())
        .or((status["status"] == "Success").then_some(0));
    code.map(ExecOutput::Exit).ok_or_else(|| {
        let why = text::message(status["message"].as_str().unwrap_or("the cluster didn't say why"));
        ClusterError::new(ClusterErrorKind::Interrupted, format!("the command didn't run to its end: {why}"))
    })
}

/// Sends `stdin`, and then only pings. It returns only if that input fails, since its end would pass for a whole one's.
async fn feed(mut socket: impl Sink<Message> + Unpin, mut stdin: Option<Stdin>) -> ClusterError {
    loop {
        let next = async {
            match &mut stdin {
                Some(stdin) => stdin.next().await,
                None => future::pending().await,
            }
        };
        let messages = match tokio::time::timeout(PING_EVERY, next).await {
            Ok(Some(Ok(bytes))) => {
                bytes.chunks(MAX_MESSAGE).map(|part| Message::binary([&[STDIN], part].concat())).collect()
            }
            Ok(Some(Err(why))) => {
                return cut(&format!("its input broke off ({})", text::message(&why.to_string())));
            }
            Ok(None) => {
                stdin = None;
                vec![Message::binary(vec![CLOSE, STDIN])]
            }
            Err(_) => vec![Message::Ping(Bytes::new())],
        };
        // A command may exit without reading its input. Whether it has is for the reading side to find out.
        if socket.send_all(&mut stream::iter(messages).map(Ok)).await.is_err() {
            return future::pending().await;
        }
    }
}

/// The part of a URL that holds `command`. Here an empty word counts too.
pub fn command_query(command: &[String]) -> String {
    let encoded = |word: &String| String::from_iter(form_urlencoded::byte_serialize(word.as_bytes()));
    command.iter().flat_map(|word| ["&command=".to_owned(), encoded(word)]).collect()
}

impl Cluster {
    /// Starts `command`, which is never tried twice. The stream ends with its exit code or with an error.
    pub async fn exec(
        &self,
        pods: &Collection,
        (pod, container): (&str, &str),
        command: &[String],
        stdin: Option<Stdin>,
    ) -> Result<BoxStream<'static, Result<ExecOutput, ClusterError>>, ClusterError> {
        let streams = [
            ("container", container),
            ("stdout", "true"),
            ("stderr", "true"),
            ("stdin", if stdin.is_some() { "true" } else { "" }),
        ];
        let mut request =
            Request { subresource: Some("exec"), ..pods.request("get", &format!("{pod}/exec"), &streams) };
        request.uri += &command_query(command);
        let doubted = |error: ClusterError| match error.kind() {
            ClusterErrorKind::Unreachable => ClusterError::new(
                ClusterErrorKind::Interrupted,
                format!("{error}; the command may have started"),
            ),
            _ => error,
        };
        let (sending, receiving) = self.upgrade(&request).await.map_err(doubted)?.into_stream().split();
        let output = stream::unfold(Some((receiving, Box::pin(feed(sending, stdin)))), async |open| {
            let (mut receiving, mut feeding) = open?;
            let item = loop {
                let message = tokio::select! {
                    error = &mut feeding => break Err(error),
                    message = receiving.next() => message,
                };
                match message {
                    Some(Ok(Message::Binary(bytes))) if bytes.len() > 1 => match bytes[0] {
                        STDOUT => break Ok(ExecOutput::Stdout(bytes.slice(1..))),
                        STDERR => break Ok(ExecOutput::Stderr(bytes.slice(1..))),
                        STATUS => break exit_code(&bytes[1..]),
                        _ => {}
                    },
                    None | Some(Err(_) | Ok(Message::Close(_))) => break Err(cut("the connection was cut")),
                    Some(Ok(_)) => {}
                }
            };
            let goes_on = matches!(item, Ok(ExecOutput::Stdout(_) | ExecOutput::Stderr(_)));
            Some((item, goes_on.then_some((receiving, feeding))))
        });
        Ok(output.boxed())
    }
}

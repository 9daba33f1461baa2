//! `--listen`: the HTTP server of `/metrics` and `/healthz`.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use caliper_base::error::failure;
use caliper_base::text::sanitize;
use caliper_base::threads::spawn;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;

use super::metrics::exposition;
use super::status::{Figures, Status};
use super::usage::Meter;

/// No client may cost the agent the descriptors or the memory that it samples with.
const MOST_CLIENTS: usize = 16;
const LONGEST_REQUEST: usize = 8192;
const CLIENT_TIME: Duration = Duration::from_secs(5);
/// The collector sends a batch at least every 10 s.
const LONGEST_SILENCE: Duration = Duration::from_secs(120);

pub fn bind(address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address).map_err(|error| {
        let hint = "give --listen an address of this host and a free port; port 0 picks one";
        failure(format!("cannot listen on {address}: {error}"), hint)
    })
}

/// Gives the address that it serves on.
pub fn serve(listener: TcpListener, status: Arc<Status>, meter: Arc<Meter>) -> Result<SocketAddr> {
    let address = listener.local_addr()?;
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_all().build()?;
    listener.set_nonblocking(true)?;
    let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
    let accept = async move {
        let places = Arc::new(Semaphore::new(MOST_CLIENTS));
        while let Ok(place) = places.clone().acquire_owned().await {
            let Ok((client, _)) = listener.accept().await else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let (status, meter) = (status.clone(), meter.clone());
            tokio::spawn(async move {
                let _ = tokio::time::timeout(CLIENT_TIME, answer(client, &status, &meter)).await;
                drop(place);
            });
        }
    };
    spawn("metrics", move || runtime.block_on(accept))?;
    Ok(address)
}

/// One request for each connection.
async fn answer(mut client: TcpStream, status: &Status, meter: &Meter) -> io::Result<()> {
    let mut request = Vec::with_capacity(LONGEST_REQUEST);
    while !request.ends_with(b"\r\n\r\n") && request.len() < LONGEST_REQUEST {
        if client.read_buf(&mut request).await? == 0 {
            return Ok(());
        }
    }
    let (request, figures) = (
        String::from_utf8_lossy(&request),
        status.update(|figures| figures.clone()),
    );
    let mut words = request.split([' ', '?']);
    let method = words.next().unwrap_or_default();
    let (code, body) = match (method, words.next()) {
        ("GET" | "HEAD", Some("/metrics")) => ("200 OK", exposition(&figures, meter.read())),
        ("GET" | "HEAD", Some("/healthz")) => match complaints(&figures) {
            text if text.is_empty() => ("200 OK", "ok\n".to_owned()),
            text => ("503 Service Unavailable", text),
        },
        _ => ("404 Not Found", "GET /metrics or /healthz\n".to_owned()),
    };
    let head = format!(
        "HTTP/1.1 {code}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n\
         X-Content-Type-Options: nosniff\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
        body.len()
    );
    let body = if method == "HEAD" { "" } else { &body };
    client.write_all((head + body).as_bytes()).await
}

fn complaints(figures: &Figures) -> String {
    let failed = (figures.steps().into_iter())
        .filter_map(|(name, step)| Some(format!("{name}: {}\n", sanitize(step.error.as_ref()?))));
    let silent = figures.heard.elapsed() > LONGEST_SILENCE;
    let silent = silent.then(|| "sampling: nothing has come for two minutes\n".to_owned());
    failed.chain(silent).collect()
}

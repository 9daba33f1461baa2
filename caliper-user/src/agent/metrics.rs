//! `/metrics`, in Prometheus's text format, and `/healthz`.

use std::fmt::Write;
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;

use super::status::{Figures, Status};
use crate::collect::spawn;
use crate::database::records::RunEvent;
use crate::error::failure;
use crate::sys::usage::{Meter, Usage};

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
        status.update(|it| it.clone()),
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
        .filter_map(|(name, step)| Some(format!("{name}: {}\n", step.error.as_ref()?)));
    let silent = figures.heard.elapsed() > LONGEST_SILENCE;
    let silent = silent.then(|| "sampling: nothing has come for two minutes\n".to_owned());
    failed.chain(silent).collect()
}

fn exposition(figures: &Figures, usage: Usage) -> String {
    let sum = |of: fn(&RunEvent) -> u64| figures.events.iter().map(of).sum::<u64>() as f64;
    let (samples, whole) = (sum(|it| it.kept.samples), figures.whole_stacks as f64);
    let metrics = [
        ("samples_total", "Samples that were kept.", samples),
        (
            "samples_lost_total",
            "Samples that were taken, but found no room.",
            sum(|it| it.lost.samples),
        ),
        (
            "samples_missed_total",
            "Samples that were due, but that the kernel held back.",
            sum(|it| it.missed.samples),
        ),
        ("stacks_whole_total", "Samples whose stack is whole.", whole),
        (
            "stacks_whole_ratio",
            "The share of all samples whose stack is whole.",
            whole / samples,
        ),
        (
            "stacks_kernel_walked_total",
            "Samples whose stack was walked in the kernel.",
            sum(|it| it.kernel_walked),
        ),
        (
            "intervals_stored_total",
            "Intervals that reached the store.",
            figures.stored as f64,
        ),
        (
            "intervals_dropped_total",
            "Intervals that were given up.",
            figures.dropped as f64,
        ),
        (
            "intervals_waiting",
            "Intervals that are not yet in the store.",
            (figures.held + figures.backlog.0) as f64,
        ),
        (
            "stored_bytes_total",
            "The size of the intervals that reached the store.",
            figures.stored_bytes as f64,
        ),
        (
            "spool_bytes",
            "The size of the intervals that wait on the disk.",
            figures.backlog.1 as f64,
        ),
        (
            "cpu_seconds_total",
            "CPU time of the agent and its helpers.",
            usage.cpu_ns as f64 / 1e9,
        ),
        (
            "ebpf_cpu_seconds_total",
            "Run time of its eBPF programs, while the kernel counts that.",
            usage.ebpf_ns as f64 / 1e9,
        ),
        (
            "resident_memory_bytes",
            "Resident memory of the agent and its helpers.",
            usage.resident_bytes as f64,
        ),
        (
            "kernel_maps_bytes",
            "Kernel memory of its eBPF maps.",
            usage.map_bytes as f64,
        ),
        (
            "slowdown_factor",
            "How many times as long --max-cpu makes the period.",
            figures.slowdown.into(),
        ),
        (
            "evictions_total",
            "Times that --max-memory cost the agent its caches.",
            figures.evictions as f64,
        ),
    ];
    let mut text = String::new();
    for (name, help, value) in metrics {
        describe(&mut text, name, help);
        let _ = writeln!(text, "caliper_{name} {value}");
    }
    describe(
        &mut text,
        "store_errors_total",
        "Tries that failed, by step.",
    );
    for (name, step) in figures.steps() {
        let _ = writeln!(
            text,
            "caliper_store_errors_total{{step=\"{name}\"}} {}",
            step.failures
        );
    }
    text
}

fn describe(text: &mut String, name: &str, help: &str) {
    let kind = if name.ends_with("_total") {
        "counter"
    } else {
        "gauge"
    };
    let _ = writeln!(
        text,
        "# HELP caliper_{name} {help}\n# TYPE caliper_{name} {kind}"
    );
}

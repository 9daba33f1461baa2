//! The GUI's server. Measurements, exports and SQL run as child processes of the same binary; the
//! views read profiles that it keeps loaded. The application itself is in `web/`.

mod assets;
mod browser;
mod cache;
mod children;
mod comparing;
mod exploring;
pub mod feed;
mod form;
pub mod generation;
mod guard;
mod host;
mod housekeeping;
mod library;
mod reply;
mod routes;
mod runner;
mod server;
mod source;
mod tables;
mod timeline;
mod tls;

use std::io::Write;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use caliper_base::error::failure;
use caliper_plan::requirements;
use caliper_report::style::PathMap;
use caliper_sys::host::uname;
use caliper_sys::signals::is_ignored;
use caliper_sys::user::{Account, invoker_uid};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use self::guard::Guard;
use self::library::Library;
use self::reply::Refusal;
use self::runner::Runner;
pub use self::server::CommandLine;
use self::server::Server;

pub struct Options {
    pub databases: Vec<PathBuf>,
    pub listen: SocketAddr,
    /// The files of the certificate chain and the key.
    pub tls: Option<(PathBuf, PathBuf)>,
    pub hosts: Vec<String>,
    pub opens_browser: bool,
    pub read_only: bool,
    pub path_maps: Vec<PathMap>,
    pub command_line: CommandLine,
}

/// Serves until a signal ends it.
pub fn serve(options: Options) -> Result<()> {
    let library = Library::new(&options.databases)?;
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(listen(options, library));
    // A profile that is still loading is of no use to anyone now.
    runtime.shutdown_background();
    outcome
}

async fn listen(options: Options, library: Library) -> Result<()> {
    let acceptor = options.tls.as_ref().map(tls::acceptor).transpose()?;
    let listener = TcpListener::bind(options.listen).await.map_err(|error| {
        failure(
            format!("cannot listen on {}: {error}", options.listen),
            "choose another address with --listen; port 0 is any free one",
        )
    })?;
    let address = listener.local_addr()?;
    let viewer = if options.read_only {
        let hint = "start `caliper gui` without it to measure";
        Err(failure("this server was started with --read-only", hint))
    } else {
        requirements::check(&requirements::BASIC)
    };
    let server = Arc::new(Server {
        guard: Guard::new(address, acceptor.is_some(), &options.hosts).into(),
        library,
        runner: Runner::default(),
        viewer: viewer.err().map(|error| Refusal::forbidden(&error)),
        path_maps: options.path_maps,
        command_line: options.command_line,
        caches: cache::Caches::default(),
    });
    let mut endings = vec![
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
    ];
    if !is_ignored(nix::sys::signal::Signal::SIGHUP) {
        endings.push(signal(SignalKind::hangup())?);
    }
    announce(&server, address)?;
    let _redirect = (options.opens_browser).then(|| browser::open(&server.guard.url));

    let router = routes::router(server.clone());
    tokio::spawn(async move {
        match acceptor {
            Some(acceptor) => axum::serve(tls::Listener::new(listener, acceptor), router).await,
            None => axum::serve(listener, router).await,
        }
    });
    let mut ending = async || {
        let signals = endings.iter_mut().map(|ending| Box::pin(ending.recv()));
        futures::future::select_all(signals).await;
    };
    ending().await;
    if server.runner.stop().is_ok() {
        log::info!("stopping the run and saving it; Ctrl-C again kills it");
        loop {
            tokio::select! {
                () = server.runner.ended() => break,
                () = ending() => drop(server.runner.kill()),
            }
        }
    }
    // Their files must go, though other threads still hold the server.
    server.caches.generations.clear();
    server.library.delete_imported();
    Ok(())
}

fn announce(server: &Server, address: SocketAddr) -> Result<()> {
    writeln!(std::io::stdout(), "{}", server.guard.url)?;
    if let Some(reason) = &server.viewer {
        log::info!("it is only a viewer: {}", reason.error);
    }
    if address.ip().is_loopback() {
        let user = Account::find(&invoker_uid().to_string());
        let user = user.map(|user| user.name + "@").unwrap_or_default();
        log::info!(
            "from another machine, run `ssh -N -L {}:{address} {user}{}` and open the same URL",
            address.port(),
            uname().host,
        );
    }
    log::info!("the URL holds the secret that guards this server; Ctrl-C ends it");
    Ok(())
}

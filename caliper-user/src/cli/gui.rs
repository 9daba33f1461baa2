//! `caliper gui`.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::Result;
use caliper_base::error::usage;
use caliper_plan::Plan;
use caliper_query::Dataset;
use caliper_report::style::PathMap;
use clap::{Args, Parser, ValueHint};

use super::selection::{ModuleOptions, SelectionOptions};
use super::{info, measure};
use crate::gui::{self, CommandLine, Options};

const EXAMPLES: &str = "\
Examples:
  sudo caliper gui                      measure and explore
  caliper gui --read-only ~/runs/slow   only explore: this database, and the databases folder
  sudo caliper gui --no-open            on a server; it prints the SSH command for a tunnel
  sudo caliper gui --listen 0.0.0.0:8443 --tls-cert host.pem --tls-key host.key

Whoever has the URL that it prints can run programs with Caliper's rights, unless it is --read-only.";

#[derive(Args, Clone, Debug)]
#[command(after_help = EXAMPLES, args_override_self = true)]
pub struct GuiArgs {
    /// Databases, stores, or perf.data, pprof and folded files, to serve besides those in the databases folder
    #[arg(value_name = "DB", value_hint = ValueHint::AnyPath)]
    databases: Vec<PathBuf>,

    /// Where to listen; port 0 is any free one. Off loopback, TLS is required
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:0", value_parser = parse_address)]
    listen: SocketAddr,

    /// Start no browser
    #[arg(long)]
    no_open: bool,

    /// Be a viewer: start nothing and write nothing
    #[arg(long)]
    read_only: bool,

    /// The server's certificate chain, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,

    /// Its private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,

    /// Another name by which browsers reach this host (repeatable)
    #[arg(long, value_name = "NAME", value_hint = ValueHint::Hostname)]
    allow_host: Vec<String>,

    /// Look under TO for source that was compiled under FROM (repeatable)
    #[arg(long, value_name = "FROM=TO")]
    source_path_map: Vec<PathMap>,
}

/// The options with which a request narrows saved data.
#[derive(Parser)]
#[command(no_binary_name = true, args_override_self = true)]
struct Narrowing {
    #[command(flatten)]
    modules: ModuleOptions,

    #[command(flatten)]
    selection: SelectionOptions,
}

impl GuiArgs {
    pub fn run(self) -> Result<()> {
        let tls = self.tls_cert.zip(self.tls_key);
        if tls.is_none() && !self.listen.ip().is_loopback() {
            return Err(usage(
                format!("--listen {} is not loopback, and needs TLS", self.listen),
                "give --tls-cert and --tls-key, or leave --listen out and use the SSH tunnel that is printed",
            ));
        }
        gui::serve(Options {
            databases: self.databases,
            listen: self.listen,
            tls,
            hosts: self.allow_host,
            opens_browser: !self.no_open,
            read_only: self.read_only,
            path_maps: self.source_path_map,
            command_line: CommandLine {
                plan,
                load,
                describe: info::measurements::details,
            },
        })
    }
}

fn plan(words: &[String]) -> Result<Plan> {
    let words: Vec<OsString> = words.iter().map(Into::into).collect();
    measure::plan(&words).map_err(in_one_line)
}

fn load(paths: &[PathBuf], options: &[String]) -> Result<Dataset> {
    let Narrowing { modules, selection } =
        Narrowing::try_parse_from(options).map_err(|error| in_one_line(error.into()))?;
    selection.load_quietly(crate::import::find_all(paths)?, &modules)
}

/// clap's errors go on to a terminal's advice.
fn in_one_line(error: anyhow::Error) -> anyhow::Error {
    let Some(error) = error.downcast_ref::<clap::Error>() else {
        return error;
    };
    let text = error.render().to_string();
    let line = text.lines().next().unwrap_or_default();
    usage(line.trim_start_matches("error: "), "")
}

/// A bare port, and `localhost`, mean 127.0.0.1.
fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let port = text.trim_start_matches("localhost").trim_start_matches(':');
    (text
        .parse()
        .or_else(|_| format!("127.0.0.1:{port}").parse()))
    .map_err(|_| "give an IP address and a port, such as 127.0.0.1:8080 or [::]:8443".into())
}

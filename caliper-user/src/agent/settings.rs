//! The agent's options, beyond those of its plan.

use std::net::SocketAddr;
use std::path::PathBuf;

use caliper_database::store::{Access, Limits};
use caliper_plan::Continuous;

pub struct Settings {
    pub continuous: Continuous,
    pub host: String,
    pub store: PathBuf,
    pub access: Access,
    /// Where intervals wait for a bucket, and the most bytes of them.
    pub spool: PathBuf,
    pub max_spool: u64,
    pub limits: Limits,
    /// As a share of one core.
    pub max_cpu: Option<f64>,
    pub listen: Option<SocketAddr>,
}

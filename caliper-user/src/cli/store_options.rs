//! The options of the commands that write to a store.

use std::path::{Path, PathBuf};

use anyhow::Result;
use caliper_base::error::usage;
use caliper_database::store::{Access, Limits, is_remote};
use caliper_model::Micros;
use caliper_plan::quantity::Quantity;
use clap::Args;

#[derive(Args, Clone, Debug)]
pub struct StoreOptions {
    /// Delete what is older than this, such as 36h or 30d
    #[arg(long, value_name = "AGE", value_parser = parse_retention)]
    retain: Option<Micros>,

    /// Delete the oldest intervals while there is more than this, such as 500MB or 2GiB
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_size: Option<u64>,

    /// Take the keys from this file, in the form of ~/.aws/credentials [default: from AWS_* variables]
    #[arg(long, value_name = "FILE", help_heading = "S3")]
    s3_credentials: Option<PathBuf>,

    /// With no other keys, ask the cloud's metadata service for this machine's
    #[arg(long, help_heading = "S3")]
    s3_instance_metadata: bool,
}

impl StoreOptions {
    pub fn check(&self, store: &Path) -> Result<()> {
        let text = store.to_string_lossy();
        let has_keys = self.s3_credentials.is_some() || self.s3_instance_metadata;
        if !is_remote(store) && text.contains("://") {
            let message = format!("{text} is not a kind of store");
            return Err(usage(message, "give a folder, or s3://BUCKET/PREFIX"));
        } else if !is_remote(store) && has_keys {
            let message = format!("{text} is a folder, and needs no keys");
            return Err(usage(message, "a store in S3 is s3://BUCKET/PREFIX"));
        }
        Ok(())
    }

    pub fn access(&self) -> Access {
        Access {
            credentials_file: self.s3_credentials.clone(),
            instance_metadata: self.s3_instance_metadata,
        }
    }

    pub fn limits(&self) -> Limits {
        Limits {
            age: self.retain,
            bytes: self.max_size,
        }
    }
}

/// Only 0 needs no unit: what decides on deleting must not guess one.
pub fn parse_age(text: &str) -> Result<Micros, &'static str> {
    match Quantity::parse(text) {
        Some(Quantity::Number(0.0)) => Ok(0),
        Some(Quantity::Nanoseconds(ns)) if ns < 3.2e18 => Ok((ns / 1e3) as Micros),
        _ => Err("give a time with its unit, of up to 100 years, such as 90m, 36h or 30d"),
    }
}

fn parse_retention(text: &str) -> Result<Micros, &'static str> {
    let age = Some(parse_age(text)?).filter(|&age| age > 0);
    age.ok_or("that would keep nothing; leave the option out to keep all")
}

/// `K`, `M`, `G` and `T` go by 1024 as they do for systemd, and so does `KiB`. `KB` goes by 1000.
pub fn parse_size(text: &str) -> Result<u64, &'static str> {
    caliper_plan::quantity::parse_size(text).ok_or("give a size above 0, such as 200MB or 2GiB")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(caliper_base::testing::seeded())]

        #[test]
        fn a_size_goes_by_its_unit(count in 1..4000u64, other in "\\PC{0,8}") {
            let units = [("", 1), ("B", 1), ("K", 1 << 10), (" MiB", 1 << 20), ("gb", 1_000_000_000)];
            for (unit, bytes) in units {
                prop_assert_eq!(parse_size(&format!("{count}{unit}")), Ok(count * bytes));
            }
            let refused = [format!("-{count}{other}"), format!("{count}x{other}")];
            prop_assert!(refused.iter().all(|text| parse_size(text).is_err()));
        }
    }
}

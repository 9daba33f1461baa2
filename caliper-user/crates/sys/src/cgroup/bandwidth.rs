//! A cgroup's limit on CPU time, and the kernel's totals of the throttling that it caused.

use std::fs;
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bandwidth {
    pub quota_ns: u64,
    pub period_ns: u64,
    pub periods: u64,
    pub throttled_periods: u64,
    pub throttled_ns: u64,
}

impl Bandwidth {
    /// Of the cgroup with this folder, in v2 or in v1. `None` if it has no limit of its own.
    pub fn read(folder: &Path) -> Option<Self> {
        Self::parse(|name| fs::read_to_string(folder.join(name)).ok())
    }

    /// `file` gives the contents of one of the cgroup's files.
    pub fn parse(file: impl Fn(&str) -> Option<String>) -> Option<Self> {
        // No limit is `max` in v2 and -1 in v1.
        let ns = |micros: &str| micros.trim().parse::<u64>().ok()?.checked_mul(1000);
        let (quota_ns, period_ns) = match file("cpu.max") {
            Some(max) => {
                let (quota, period) = max.split_once(' ')?;
                (ns(quota)?, ns(period)?)
            }
            None => (
                ns(&file("cpu.cfs_quota_us")?)?,
                ns(&file("cpu.cfs_period_us")?)?,
            ),
        };
        let stat = file("cpu.stat")?;
        let field = |key| stat.lines().find_map(|line| line.strip_prefix(key));
        Some(Self {
            quota_ns,
            period_ns,
            periods: field("nr_periods ")?.parse().ok()?,
            throttled_periods: field("nr_throttled ")?.parse().ok()?,
            throttled_ns: match field("throttled_usec ") {
                Some(micros) => ns(micros)?,
                None => field("throttled_time ")?.parse().ok()?,
            },
        })
    }

    /// What has been added to the totals since `earlier`. `None` if the cgroup has been made anew.
    pub fn since(self, earlier: Self) -> Option<Self> {
        Some(Self {
            periods: self.periods.checked_sub(earlier.periods)?,
            throttled_periods: (self.throttled_periods).checked_sub(earlier.throttled_periods)?,
            throttled_ns: self.throttled_ns.checked_sub(earlier.throttled_ns)?,
            ..self
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parse(files: &[(&str, &str)]) -> Option<Bandwidth> {
        Bandwidth::parse(|name| Some(files.iter().find(|file| file.0 == name)?.1.to_owned()))
    }

    proptest! {
        #![proptest_config(caliper_base::testing::seeded())]

        #[test]
        fn both_versions_give_the_same_figures(quota: u32, periods: u64, micros: u32) {
            let (quota, ns) = (u64::from(quota), u64::from(micros) * 1000);
            let counts = format!("nr_periods {periods}\nnr_throttled 7\n");
            let v2_stat = format!("usage_usec 5\n{counts}throttled_usec {micros}\nnr_bursts 0\n");
            let v1_stat = format!("{counts}throttled_time {ns}\n");
            let v2 = |quota: &str| parse(&[("cpu.max", &format!("{quota} 100000\n")), ("cpu.stat", &v2_stat)]);
            let v1 = |quota: &str| {
                parse(&[("cpu.cfs_quota_us", quota), ("cpu.cfs_period_us", "100000\n"), ("cpu.stat", &v1_stat)])
            };
            let expected = Some(Bandwidth {
                quota_ns: quota * 1000,
                period_ns: 100_000_000,
                periods,
                throttled_periods: 7,
                throttled_ns: ns,
            });
            prop_assert_eq!([v2(&quota.to_string()), v1(&format!("{quota}\n"))], [expected; 2]);
            prop_assert_eq!([v2("max"), v1("-1\n")], [None; 2]);
        }
    }
}

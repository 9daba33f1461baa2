//! The options that choose processes, threads and cgroups, when measuring and afterwards.

use anyhow::Result;
use caliper_base::text::shell_words;
use caliper_plan::{CgroupSelection, ProcessFilter, Selector, ThreadFilter};
use clap::Args;

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Filters (each may be repeated)")]
pub struct FilterOptions {
    /// Which processes: root, root-forks, all, or [(OPTION,...)]PATTERN
    ///
    /// The options are: measure, track or ignore; glob (`:` separates several) or regexp; file, arg0
    /// or arg1; and any of root, fork and exec. The last filter that matches decides.
    #[arg(short = 'p', long, value_name = "SPEC")]
    pub process: Vec<String>,

    /// Only the threads of this name
    #[arg(long, value_name = "GLOB")]
    pub thread_include: Vec<String>,

    /// Only this cgroup and all below it: a folder, or a path as /proc/PID/cgroup prints it
    #[arg(long, value_name = "PATH")]
    pub cgroup: Vec<String>,

    /// Leave out this cgroup and all below it
    #[arg(long, value_name = "PATH")]
    pub exclude_cgroup: Vec<String>,

    /// Only the cgroup of this systemd unit
    #[arg(long, value_name = "NAME")]
    pub unit: Vec<String>,

    /// Only the container whose ID starts with this
    #[arg(long, value_name = "ID")]
    pub container: Vec<String>,

    /// Only this Kubernetes pod
    #[arg(long, value_name = "[NAMESPACE/]NAME")]
    pub pod: Vec<String>,
}

impl FilterOptions {
    pub fn processes(&self) -> Result<ProcessFilter> {
        ProcessFilter::parse(&self.process)
    }

    pub fn threads(&self) -> Result<ThreadFilter> {
        ThreadFilter::parse(&self.thread_include)
    }

    pub fn cgroups(&self) -> Result<CgroupSelection> {
        let include = (self.cgroup.iter().map(|text| Selector::path(text)))
            .chain(self.unit.iter().map(|text| Selector::unit(text)))
            .chain(self.container.iter().map(|text| Selector::container(text)))
            .chain(self.pod.iter().map(|text| Selector::pod(text)));
        let exclude = self.exclude_cgroup.iter().map(|text| Selector::path(text));
        Ok(CgroupSelection {
            include: include.collect::<Result<_>>()?,
            exclude: exclude.collect::<Result<_>>()?,
        })
    }

    /// Each filter as it would be typed.
    pub fn typed(&self) -> Vec<String> {
        let options = [
            ("-p", &self.process),
            ("--thread-include", &self.thread_include),
            ("--cgroup", &self.cgroup),
            ("--exclude-cgroup", &self.exclude_cgroup),
            ("--unit", &self.unit),
            ("--container", &self.container),
            ("--pod", &self.pod),
        ];
        let spell = |(flag, values): (&str, &Vec<String>)| -> Vec<String> {
            let words = |value: &String| shell_words(&[flag.to_owned(), value.clone()]);
            values.iter().map(words).collect()
        };
        options.into_iter().flat_map(spell).collect()
    }

    /// The advice for a `-p` that is a number, and so was probably meant as a PID.
    pub fn attach_hint(&self) -> Option<String> {
        let pid = (self.process.iter()).find(|spec| spec.parse::<u32>().is_ok())?;
        Some(format!(
            "-p chooses processes by name; to attach to process {pid}, run `caliper {pid}`"
        ))
    }
}

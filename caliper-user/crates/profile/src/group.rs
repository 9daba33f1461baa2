//! `--group-by`: dividing a profile among programs, processes or cgroups.

use clap::ValueEnum;

use crate::catalog::Catalog;
use crate::ids::{CgroupId, EventId, ProcessId};
use crate::profile::Profile;
use crate::view::View;

/// What stands for the path of a cgroup that is not known.
pub const NO_CGROUP: &str = "[no cgroup]";

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum GroupBy {
    Executable,
    Process,
    Cgroup,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Group<'a> {
    /// The processes of one name.
    Executable(&'a str),
    Process(ProcessId),
    Cgroup(Option<&'a str>),
    All,
}

impl GroupBy {
    /// What a flame graph has at its root unless the user chooses: programs, if there are several.
    pub fn for_flames(view: &View) -> Self {
        if view.has_several_programs() {
            Self::Executable
        } else {
            Self::None
        }
    }

    pub fn group(self, catalog: &Catalog, id: ProcessId, cgroup: Option<CgroupId>) -> Group<'_> {
        match self {
            Self::Executable => Group::Executable(&catalog.processes[id].image.name),
            Self::Process => Group::Process(id),
            Self::Cgroup => Group::Cgroup(cgroup.map(|id| catalog.cgroups[id].path.as_str())),
            Self::None => Group::All,
        }
    }

    /// The samples of one event in each group, with its title.
    pub fn split(self, profile: &Profile, event: EventId) -> Vec<(Option<String>, View<'_>)> {
        let catalog = &profile.catalog;
        let parts = profile.split(event, |context| {
            self.group(
                catalog,
                catalog.threads[context.thread].process,
                context.cgroup,
            )
        });
        let titled = |(group, view): (Group, _)| (group.title(catalog), view);
        parts.into_iter().map(titled).collect()
    }
}

impl Group<'_> {
    pub fn title(self, catalog: &Catalog) -> Option<String> {
        match self {
            Self::Executable(name) => Some(name.to_owned()),
            Self::Process(id) => {
                let image = &catalog.processes[id].image;
                Some(format!("{} (PID {})", image.name, image.pid))
            }
            Self::Cgroup(path) => Some(path.unwrap_or(NO_CGROUP).to_owned()),
            Self::All => None,
        }
    }
}

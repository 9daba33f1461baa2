//! `--group-by`: dividing a profile among programs, processes or cgroups.

use clap::ValueEnum;

use super::catalog::Catalog;
use super::totals::Context;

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
    Process(u32),
    Cgroup(Option<&'a str>),
    All,
}

impl GroupBy {
    pub fn group_of<'a>(self, catalog: &'a Catalog, context: &Context) -> Group<'a> {
        self.group_of_process(
            catalog,
            catalog.threads[context.thread].process,
            context.cgroup,
        )
    }

    pub fn group_of_process(
        self,
        catalog: &Catalog,
        process: u32,
        cgroup: Option<u32>,
    ) -> Group<'_> {
        match self {
            Self::Executable => Group::Executable(&catalog.processes[process].image.name),
            Self::Process => Group::Process(process),
            Self::Cgroup => Group::Cgroup(cgroup.map(|id| catalog.cgroups[id].path.as_str())),
            Self::None => Group::All,
        }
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

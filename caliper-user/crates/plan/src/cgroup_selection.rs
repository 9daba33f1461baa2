//! `--cgroup`, `--exclude-cgroup`, `--unit`, `--container` and `--pod`, as tests on a cgroup's names.

use std::fmt;
use std::path::Path;

use anyhow::Result;
use caliper_base::error::usage;
use caliper_model::Cgroup;
use caliper_sys::cgroup::{Hierarchy, pod_uid_in};

/// The kinds of systemd unit that have a cgroup.
const UNIT_SUFFIXES: [&str; 6] = [".service", ".scope", ".slice", ".socket", ".mount", ".swap"];

/// Picks cgroups, each with all that lies below it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selector {
    /// A folder or a path, as typed.
    Path(String),
    /// A unit's full name.
    Unit(String),
    /// The start of an ID, in lower case.
    Container(String),
    Pod {
        namespace: Option<String>,
        name: String,
    },
}

/// A cgroup matches if any of `include` picks it, or there are none, and none of `exclude` does.
#[derive(Clone, Debug, Default)]
pub struct CgroupSelection {
    pub include: Vec<Selector>,
    pub exclude: Vec<Selector>,
}

impl CgroupSelection {
    pub fn is_empty(&self) -> bool {
        self.include.is_empty() && self.exclude.is_empty()
    }

    /// Readies the selection for saved data, whose cgroups are known by path alone: folders under
    /// this host's mounts, or under the usual ones, become paths.
    pub fn for_saved_data(mut self) -> Self {
        let mounted = Hierarchy::all();
        for selector in self.include.iter_mut().chain(&mut self.exclude) {
            if let Selector::Path(typed) = selector {
                let here = mounted
                    .iter()
                    .find_map(|mount| mount.path_of_folder(Path::new(typed)));
                *typed = here.unwrap_or_else(|| {
                    let mounts = ["/sys/fs/cgroup/unified", "/sys/fs/cgroup"];
                    let below = mounts
                        .iter()
                        .find_map(|mount| Path::new(typed).strip_prefix(mount).ok());
                    below.map_or(typed.clone(), |path| format!("/{}", path.display()))
                });
            }
        }
        self
    }

    pub fn matches(&self, cgroup: &Cgroup) -> bool {
        let picks = |selector: &Selector| selector.matches(cgroup);
        (self.include.is_empty() || self.include.iter().any(picks))
            && !self.exclude.iter().any(picks)
    }
}

impl Selector {
    pub fn path(typed: &str) -> Result<Self> {
        if typed.is_empty() {
            return Err(usage(
                "the cgroup's path is empty",
                "give a path such as /system.slice",
            ));
        }
        Ok(Self::Path(typed.to_owned()))
    }

    /// A name without a unit's suffix is a service, as it is for `systemctl`.
    pub fn unit(name: &str) -> Result<Self> {
        if name.is_empty() || name.contains('/') {
            return Err(usage(
                format!("`{name}` is not the name of a systemd unit"),
                "give a name such as nginx or nginx.service; --cgroup takes a path",
            ));
        }
        let has_suffix = UNIT_SUFFIXES.iter().any(|suffix| name.ends_with(suffix));
        Ok(Self::Unit(if has_suffix {
            name.to_owned()
        } else {
            format!("{name}.service")
        }))
    }

    /// Takes `RUNTIME://ID` too, which is how Kubernetes shows a container.
    pub fn container(typed: &str) -> Result<Self> {
        let id = typed.rsplit_once("://").map_or(typed, |(_, id)| id);
        if id.is_empty() || id.len() > 64 || !id.bytes().all(|b| b.is_ascii_hexdigit()) {
            return Err(usage(
                format!("`{typed}` is not a container ID"),
                "give the hexadecimal ID or its start, not the name; `docker ps`, `podman ps` and `crictl ps` show it",
            ));
        }
        Ok(Self::Container(id.to_ascii_lowercase()))
    }

    pub fn pod(typed: &str) -> Result<Self> {
        let (namespace, name) = match typed.split_once('/') {
            Some((namespace, name)) => (Some(namespace), name),
            None => (None, typed),
        };
        if name.is_empty() || name.contains('/') || namespace == Some("") {
            return Err(usage(
                format!("`{typed}` is not the name of a pod"),
                "give NAME or NAMESPACE/NAME",
            ));
        }
        Ok(Self::Pod {
            namespace: namespace.map(str::to_owned),
            name: name.to_owned(),
        })
    }

    /// Whether `cgroup` is a picked one or lies below one.
    pub fn matches(&self, cgroup: &Cgroup) -> bool {
        let mut names = cgroup.path.split('/');
        match self {
            Self::Path(path) => is_within(&cgroup.path, without_hierarchy(path)),
            Self::Unit(unit) if unit == "-.slice" => true,
            // systemd puts `_` before a name that could be taken for one of the kernel's files.
            Self::Unit(unit) => {
                names.any(|name| name == unit || name.strip_prefix('_') == Some(unit))
            }
            Self::Container(prefix) => names
                .filter_map(caliper_sys::cgroup::container_in)
                .any(|id| id.starts_with(prefix.as_str())),
            Self::Pod { namespace, name } => {
                (namespace.is_none() || *namespace == cgroup.namespace)
                    && (cgroup.pod.as_ref() == Some(name)
                        || names.filter_map(pod_uid_in).any(|uid| uid == *name))
            }
        }
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Path(path) => write!(f, "cgroup {path}"),
            Self::Unit(name) => write!(f, "unit {name}"),
            Self::Container(id) => write!(f, "container {id}"),
            Self::Pod {
                namespace: Some(namespace),
                name,
            } => write!(f, "pod {namespace}/{name}"),
            Self::Pod { name, .. } => write!(f, "pod {name}"),
        }
    }
}

/// Splits a whole line of `/proc/PID/cgroup`, such as `0::/a`, into its hierarchy and its path.
pub(super) fn split_line(typed: &str) -> Option<(u32, &str)> {
    let mut fields = typed.splitn(3, ':');
    Some((fields.next()?.parse().ok()?, fields.nth(1)?))
}

fn without_hierarchy(typed: &str) -> &str {
    split_line(typed).map_or(typed, |(_, path)| path)
}

/// Whether `path` is `ancestor` or lies below it. Outside a cgroup namespace paths start with `..`.
pub(super) fn is_within(path: &str, ancestor: &str) -> bool {
    fn split(path: &str) -> (usize, Vec<&str>) {
        let names = path
            .split('/')
            .filter(|name| !name.is_empty() && *name != ".");
        let (up, down): (Vec<&str>, Vec<&str>) = names.partition(|name| *name == "..");
        (up.len(), down)
    }
    let (up, down) = split(path);
    let (ancestor_up, ancestor_down) = split(ancestor);
    if ancestor_down.is_empty() {
        up <= ancestor_up
    } else {
        up == ancestor_up && down.starts_with(&ancestor_down)
    }
}

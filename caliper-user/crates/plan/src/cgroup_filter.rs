//! A selection of cgroups, looked up on this host.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use caliper_base::error::{failure, usage};
use caliper_base::suggest;
use caliper_model::{Cgroup, Note};
use caliper_sys::cgroup::{Hierarchy, Workloads};

use super::cgroup_selection::{CgroupSelection, Selector, is_within, split_line};

/// A task matches if it is in or below one of `include`, or that is empty, and is not in or
/// below any of `exclude`. Both hold cgroup IDs, which are the inode numbers of the folders.
#[derive(Clone, Debug, Default)]
pub struct CgroupFilter {
    /// The one hierarchy that the run filters and names by. `None` if none is mounted.
    pub hierarchy: Option<Hierarchy>,
    pub include: Vec<u64>,
    pub exclude: Vec<u64>,
    /// The ID and path of each of those.
    named: Vec<(u64, String)>,
}

impl CgroupFilter {
    /// Uses the first hierarchy that has all that `selection` names.
    pub fn resolve(selection: &CgroupSelection) -> Result<Self> {
        let mounted = Hierarchy::all();
        if selection.is_empty() {
            return Ok(Self {
                hierarchy: mounted.into_iter().next(),
                ..Self::default()
            });
        }
        if mounted.is_empty() {
            return Err(failure(
                "cannot filter by cgroup: no cgroup file system is mounted",
                "mount one with `mount -t cgroup2 none /sys/fs/cgroup`",
            ));
        }
        let selectors: Vec<&Selector> =
            selection.include.iter().chain(&selection.exclude).collect();
        let mut found_somewhere = vec![false; selectors.len()];
        for hierarchy in &mounted {
            let find = |selector: &&Selector| find(selector, hierarchy, &mounted);
            let found: Vec<Vec<(u64, String)>> =
                selectors.iter().map(find).collect::<Result<_>>()?;
            if found.iter().all(|cgroups| !cgroups.is_empty()) {
                let (include, exclude) = found.split_at(selection.include.len());
                return Self::new(hierarchy, &include.concat(), &exclude.concat());
            }
            for (flag, cgroups) in found_somewhere.iter_mut().zip(&found) {
                *flag |= !cgroups.is_empty();
            }
        }
        Err(match found_somewhere.iter().position(|found| !found) {
            Some(missing) => not_found(selectors[missing], &mounted),
            None => usage(
                "the cgroups to filter by are in different hierarchies",
                "name cgroups under one mount; `caliper info cgroups` lists the mounts",
            ),
        })
    }

    fn new(
        hierarchy: &Hierarchy,
        include: &[(u64, String)],
        exclude: &[(u64, String)],
    ) -> Result<Self> {
        let excluded = |path: &str| exclude.iter().any(|(_, outer)| is_within(path, outer));
        let kept: Vec<_> = include
            .iter()
            .filter(|(_, path)| !excluded(path))
            .cloned()
            .collect();
        let nothing_left =
            kept.is_empty() && (!include.is_empty() || excluded(&hierarchy.root_path()));
        if nothing_left {
            return Err(usage(
                "--exclude-cgroup leaves nothing to measure",
                "an exclusion covers all below it, and wins over --cgroup",
            ));
        }
        let ids = |cgroups: &[(u64, String)]| {
            Vec::from_iter(cgroups.iter().map(|(id, _)| *id).collect::<BTreeSet<u64>>())
        };
        Ok(Self {
            hierarchy: Some(hierarchy.clone()),
            include: ids(&kept),
            exclude: ids(exclude),
            named: [include, exclude].concat(),
        })
    }

    /// A note for each of the filter's cgroups that is gone. One made anew at the same path is another.
    pub fn removals(&self) -> impl Iterator<Item = Note> {
        let id_now = |path| self.hierarchy.as_ref()?.id_of(path);
        let gone = self
            .named
            .iter()
            .filter(move |(id, path)| id_now(path) != Some(*id));
        gone.map(|(_, path)| {
            let message = format!(
                "the cgroup {path} was removed during the run; the filter covered any new one at that path, but a restarted container gets another"
            );
            Note::warning("cgroup_removed", message)
        })
    }
}

/// The topmost cgroups of `hierarchy` that `selector` picks.
fn find(
    selector: &Selector,
    hierarchy: &Hierarchy,
    mounted: &[Hierarchy],
) -> Result<Vec<(u64, String)>> {
    if let Selector::Path(typed) = selector {
        let path = path_in(typed, hierarchy, mounted);
        let found = path.and_then(|path| Some((hierarchy.id_of(&path)?, path)));
        return Ok(Vec::from_iter(found));
    }
    let mut picked: Vec<(u64, Cgroup)> = Vec::new();
    for (id, cgroup) in named_cgroups(hierarchy) {
        if selector.matches(&cgroup)
            && !picked
                .iter()
                .any(|(_, top)| is_within(&cgroup.path, &top.path))
        {
            picked.push((id, cgroup));
        }
    }
    let owners: BTreeSet<String> = picked
        .iter()
        .filter_map(|(_, cgroup)| owner(selector, cgroup))
        .collect();
    if owners.len() > 1 {
        let shown: Vec<String> = owners.into_iter().take(5).collect();
        return Err(usage(
            format!("{selector} is ambiguous"),
            format!("choose among {}", shown.join(", ")),
        ));
    }
    Ok(picked
        .into_iter()
        .map(|(id, cgroup)| (id, cgroup.path))
        .collect())
}

/// The path that `typed` means in `hierarchy`; `None` if it names a folder or line of another.
fn path_in(typed: &str, hierarchy: &Hierarchy, mounted: &[Hierarchy]) -> Option<String> {
    if let Some((id, path)) = split_line(typed) {
        return (id == hierarchy.id()).then(|| path.to_owned());
    }
    let folder = Path::new(typed)
        .canonicalize()
        .unwrap_or_else(|_| typed.into());
    if mounted
        .iter()
        .any(|mount| folder.starts_with(mount.mount_point()))
    {
        return hierarchy.path_of_folder(&folder);
    }
    Some(format!("/{}", typed.trim_matches('/')))
}

fn named_cgroups(hierarchy: &Hierarchy) -> impl Iterator<Item = (u64, Cgroup)> {
    let mut workloads = Workloads::new();
    hierarchy.scan().into_iter().map(move |(id, path)| {
        let workload = workloads.identify(&path);
        let cgroup = Cgroup {
            id: 0,
            path,
            container: workload.container,
            pod: workload.pod,
            namespace: workload.namespace,
        };
        (id, cgroup)
    })
}

/// The full name of the container or pod that `cgroup` is in, whichever `selector` asks for.
fn owner(selector: &Selector, cgroup: &Cgroup) -> Option<String> {
    match (selector, &cgroup.namespace) {
        (Selector::Container(_), _) => cgroup.container.clone(),
        (Selector::Pod { .. }, Some(namespace)) => {
            Some(format!("{namespace}/{}", cgroup.pod.as_ref()?))
        }
        (Selector::Pod { .. }, None) => cgroup.pod.clone(),
        _ => None,
    }
}

fn not_found(selector: &Selector, mounted: &[Hierarchy]) -> anyhow::Error {
    let cgroups = || {
        mounted
            .iter()
            .flat_map(named_cgroups)
            .map(|(_, cgroup)| cgroup)
    };
    let hint = match selector {
        Selector::Path(typed) => {
            let path = mounted
                .iter()
                .find_map(|mount| path_in(typed, mount, mounted))
                .unwrap_or_default();
            let advice =
                "give a folder under the cgroup mount, or a path as /proc/PID/cgroup prints it";
            let (parent, name) = path.rsplit_once('/').unwrap_or_default();
            let siblings = cgroups().filter_map(|cgroup| {
                Some(
                    cgroup
                        .path
                        .strip_prefix(parent)?
                        .strip_prefix('/')?
                        .to_owned(),
                )
            });
            match suggest::nearest(name, siblings) {
                Some(near) => format!("did you mean `{parent}/{near}`? {advice}"),
                None => advice.to_owned(),
            }
        }
        Selector::Unit(name) => {
            let (stem, kind) = name.rsplit_once('.').unwrap_or_default();
            let stems = cgroups().filter_map(|cgroup| {
                let unit = cgroup.path.rsplit('/').next()?;
                Some(unit.strip_suffix(kind)?.strip_suffix('.')?.to_owned())
            });
            suggest::hint(
                stem,
                stems,
                "a unit has a cgroup only while it runs; `systemd-cgls` lists them",
            )
        }
        Selector::Container(_) => {
            "`docker ps`, `podman ps` and `crictl ps` list the running containers".to_owned()
        }
        Selector::Pod { name, .. } => suggest::hint(
            name,
            cgroups().filter_map(|cgroup| cgroup.pod),
            "the pod must run on this node; names come from /var/log/pods, under CALIPER_HOST_ROOT if that is set",
        ),
    };
    failure(format!("there is no {selector} on this host"), hint)
}

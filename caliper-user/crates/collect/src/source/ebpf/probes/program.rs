//! Loads a program for probes. aya cannot load one for multi-uprobe links, so this links
//! it against the maps that aya has made.

use std::ffi::CString;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::maps::Map;
use aya_obj::Object;
use caliper_sys::bpf::{self, ProbeProgram};
use caliper_sys::uprobe::{self, Probe};

use crate::source::ebpf::object::OBJECT;
use crate::source::ebpf::programs::refusal;

pub struct Program {
    pub descriptor: OwnedFd,
    pub multi_links: bool,
}

impl Program {
    /// No map may have been taken out of `ebpf` yet. The probes of one that `is_scoped` will each be for
    /// one process.
    pub fn load(ebpf: &Ebpf, name: &str, is_scoped: bool) -> Result<Self> {
        let mut object = Object::parse(OBJECT)?;
        let features = aya::features();
        let btf = features.btf().context("the kernel takes no BTF")?;
        let btf = object
            .fixup_and_sanitize_btf(btf)?
            .context("the object has no BTF")?;
        let btf = bpf::load_btf(&btf.to_bytes()).context("cannot load the programs' BTF")?;

        let maps = std::mem::take(&mut object.maps);
        let descriptor = |map| match ebpf.map(map) {
            Some(
                Map::Array(map)
                | Map::HashMap(map)
                | Map::LruHashMap(map)
                | Map::PerCpuArray(map)
                | Map::RingBuf(map),
            ) => map.fd().as_fd().as_raw_fd(),
            // Only other programs use the rest.
            _ => -1,
        };
        let sections = object.functions.keys().map(|key| key.0).collect();
        let maps = maps
            .iter()
            .map(|(name, map)| (name.as_str(), descriptor(name), map));
        object.relocate_maps(maps, &sections)?;
        object.relocate_calls(&sections)?;
        object.sanitize_functions(features);

        let program = object.programs.get(name).context("no program for probes")?;
        let function = object.functions.get(&program.function_key());
        let function = function.context("no code for probes")?;
        let load = |multi_links| {
            let loaded = bpf::load_probe_program(&ProbeProgram {
                name,
                license: &program.license,
                instructions: &function.instructions,
                btf: btf.as_fd(),
                functions: &function.func_info.func_info,
                multi_links,
            });
            let descriptor =
                loaded.map_err(|(error, log)| refusal(name, &error.to_string(), &log))?;
            anyhow::Ok(Self {
                descriptor,
                multi_links,
            })
        };
        let program = load(true)?;
        let descriptor = program.descriptor.as_fd();
        if uprobe::has_multi_links(descriptor)
            && (!is_scoped || uprobe::has_scoped_multi_links(descriptor))
        {
            return Ok(program);
        }
        load(false)
    }

    /// Without multi-uprobe links it takes one probe.
    pub fn link(&self, path: PathBuf, probes: &[Probe], pid: Option<u32>) -> io::Result<OwnedFd> {
        let (program, path) = (
            self.descriptor.as_fd(),
            CString::new(path.into_os_string().into_vec())?,
        );
        match probes {
            &[probe] if !self.multi_links => uprobe::link_one(program, &path, probe, pid),
            _ => uprobe::link_many(program, &path, probes, pid),
        }
    }
}

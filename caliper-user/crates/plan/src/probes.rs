//! What a precise measurement instruments.

use std::path::Path;

use anyhow::{Context, Result};
use caliper_base::error::usage;
use caliper_model::ProbeMode;
use globset::GlobSet;

use super::glob;
use super::measurement::Measurement;
use super::system_calls::SystemCalls;

#[derive(Clone, Debug)]
pub struct Probing {
    pub mode: ProbeMode,
    /// With none, the main executable.
    pub modules: Vec<Pattern>,
    pub excluded: Vec<Pattern>,
    /// With none, every function, unless only system calls are timed.
    pub functions: Vec<Pattern>,
    pub system_calls: SystemCalls,
}

#[derive(Clone, Debug)]
pub struct Pattern {
    pub text: String,
    glob: GlobSet,
}

impl Pattern {
    fn new(text: &str) -> Result<Self> {
        Ok(Self {
            text: text.to_owned(),
            glob: glob::compile([text])?,
        })
    }

    /// A path that leads to a file stands for that file, wherever links take it.
    fn of_module(text: &str) -> Result<Self> {
        let file = text.contains('/').then(|| Path::new(text).canonicalize());
        match file.as_ref().and_then(|file| file.as_ref().ok()?.to_str()) {
            Some(file) => Ok(Self {
                text: file.to_owned(),
                glob: glob::compile([text, &globset::escape(file)])?,
            }),
            None => Self::new(text),
        }
    }

    pub fn has_wildcards(&self) -> bool {
        self.text.contains(['*', '?', '[', '{'])
    }

    pub fn matches_file(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default();
        self.glob.is_match(name) || self.glob.is_match(path)
    }

    /// A C++ name matches with or without its parameters.
    pub fn matches_function(&self, name: &str) -> bool {
        let stems = name.match_indices('(').map(|(at, _)| &name[..at]);
        let mut forms = std::iter::once(name).chain(stems.filter(|stem| !stem.ends_with('.')));
        forms.any(|form| !form.is_empty() && (form == self.text || self.glob.is_match(form)))
    }
}

impl Probing {
    /// `None` for a measurement without probes.
    pub fn new(
        measurement: &Measurement,
        [modules, excluded, functions, system_calls]: [&[String]; 4],
        system_wide: bool,
    ) -> Result<Option<Self>> {
        let Some(mode) = measurement.probes else {
            return Ok(None);
        };
        let name = &measurement.name;
        let lacks_functions = mode == ProbeMode::Latency && functions.is_empty();
        if lacks_functions && (system_calls.is_empty() || !modules.is_empty()) {
            let or_calls = if modules.is_empty() {
                "or --syscall"
            } else {
                "beside --module-include"
            };
            return Err(usage(
                format!("{name} needs --function {or_calls}"),
                "name what to time, as in --function handle_request or --syscall 'f*sync'; --syscall '*' times every system call",
            ));
        }
        if system_wide && !lacks_functions && (modules.is_empty() || functions.is_empty()) {
            return Err(usage(
                format!(
                    "{name} needs both --module-include and --function to measure the host or a cgroup"
                ),
                "a probe slows every process that runs it, so name what to count, as in --module-include 'libssl.so*' --function SSL_read",
            ));
        }
        if mode == ProbeMode::Blocks && functions.is_empty() {
            return Err(usage(
                format!("{name} needs --function"),
                "name the functions whose blocks to count; `caliper fcount` shows which ones run",
            ));
        }
        let compile = |texts: &[String], new: fn(&str) -> Result<Pattern>| {
            texts.iter().map(|text| new(text)).collect::<Result<_>>()
        };
        Ok(Some(Self {
            mode,
            modules: compile(modules, Pattern::of_module).context("--module-include")?,
            excluded: compile(excluded, Pattern::of_module).context("--module-exclude")?,
            functions: compile(functions, Pattern::new).context("--function")?,
            system_calls: SystemCalls::choose(system_calls).context("--syscall")?,
        }))
    }

    pub fn has_uprobes(&self) -> bool {
        self.mode != ProbeMode::Latency || !self.functions.is_empty()
    }

    pub fn excludes(&self, path: &Path) -> bool {
        self.excluded.iter().any(|glob| glob.matches_file(path))
    }
}

//! The sites of one file: those of the functions that `--function` chooses.

use std::cell::{Cell, OnceCell};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use anyhow::Result;
use caliper_base::error::failure;
use caliper_binary::{Binary, MappedFile};
use caliper_common::latency::role;
use caliper_common::probe::{Cookie, condition};
use caliper_model::{Caveat, Note, ProbeMode, SiteId, SiteRole};
use caliper_plan::probes::Probing;
use caliper_symbolize::inventory::{Callee, InlinedFunction, Inventory, Listed, Shape, stubs};
use caliper_unwind::Cache;

use super::arch::{NOT_NATIVE, is_native};
use super::returns::Returns;
use super::sites::{Body, LONGEST_FUNCTION, Planned};
use crate::files::CodeFile;

const RULES_BYTES: usize = 256 << 20;

pub struct Listing {
    pub file: Arc<MappedFile>,
    first: SiteId,
    /// Each with the ID of its function's first site.
    pub sites: Vec<(Planned, SiteId)>,
    /// If calls are timed, these take the place of the sites' own probes. Each has its address.
    timing_probes: Vec<(u64, Cookie)>,
    inventory: Inventory,
}

/// Filters names by `--function`, and remembers which patterns have matched.
pub struct Matcher {
    probing: Probing,
    matched: Vec<bool>,
}

impl Listing {
    /// Its sites get IDs from `first` on.
    pub fn read(file: &CodeFile, first: SiteId, matcher: &mut Matcher) -> Result<Self> {
        let read = || {
            let binary = file.mapped.binary().map_err(ToString::to_string)?;
            if !is_native(binary) {
                return Err(NOT_NATIVE.to_owned());
            }
            let inventory =
                Inventory::read(&file.mapped, binary).map_err(|error| error.to_string())?;
            let mut listing = Self {
                file: file.mapped.clone(),
                first,
                sites: Vec::new(),
                timing_probes: Vec::new(),
                inventory,
            };
            listing.plan(binary, matcher);
            // A read that fails gives no instructions, so find out whether that was why.
            binary
                .read_at_offset(0, 1)
                .map_err(|error| error.to_string())?;
            Ok(listing)
        };
        let read = catch_unwind(AssertUnwindSafe(read));
        read.unwrap_or_else(|_| Err("parsing it failed".to_owned()))
            .map_err(|why| {
                let message = format!("cannot probe {}: {why}", file.mapped.path().display());
                failure(message, "leave it out with --module-exclude")
            })
    }

    fn plan(&mut self, binary: &Binary, matcher: &mut Matcher) {
        let read = |range: &Range<u64>| {
            let length = (range.end - range.start).min(LONGEST_FUNCTION);
            binary.read(range.start, length).unwrap_or_default()
        };
        let rules = Cache::new(RULES_BYTES);
        let begins_function =
            |at| (rules.part(0, binary, at)).is_some_and(|part| part.is_entry(at));
        // Symbols that overlap could have the same code decoded any number of times.
        let budget = Cell::new(8 * binary.file_size());
        let decode = |function: &Listed| {
            let pieces = function.cold.iter().chain([&function.range]);
            let size = pieces.fold(0u64, |sum, piece| {
                sum.saturating_add(piece.end - piece.start)
            });
            budget.set(budget.get().checked_sub(size)?);
            Some(Body::decode(&function.range, &function.cold, read))
        };
        let mut entrances = BTreeSet::new();
        if matcher.probing.mode == ProbeMode::Blocks {
            let bodies = self.inventory.functions.iter().filter_map(decode);
            bodies.for_each(|body| entrances.extend(body.exits()));
        }
        let has_no_frame =
            |at| (rules.part(0, binary, at)).is_some_and(|part| part.has_no_frame(at));
        let returns = (matcher.probing.mode == ProbeMode::Latency).then(|| Returns {
            functions: &self.inventory.functions,
            stubs: stubs(binary).into_iter().filter_map(own_stub).collect(),
            decode: &decode,
            has_no_frame: &has_no_frame,
            callers: OnceCell::new(),
        });
        let stacks = if binary.is_go() { role::GO } else { 0 };
        for function in &self.inventory.functions {
            let start = function.range.start;
            if (function.shape == Shape::Unnamed && !begins_function(start))
                || !matcher.matches(function.names())
            {
                continue;
            }
            let entry = self.first + self.sites.len() as SiteId;
            let role = if function.shape == Shape::Part {
                SiteRole::Part
            } else {
                SiteRole::Entry
            };
            let unprobed = |caveat| {
                vec![Planned {
                    address: start,
                    role,
                    probe: None,
                    caveat: Some(caveat),
                }]
            };
            let mut sites = match decode(function) {
                _ if function.shape == Shape::Resolver => unprobed(Caveat::Resolver),
                None => unprobed(Caveat::Unprobeable),
                Some(mut body) => {
                    body.add_entrances(&entrances);
                    body.sites(start, role, matcher.probing.mode)
                }
            };
            if let Some(returns) = returns.as_ref().filter(|_| sites[0].probe.is_some()) {
                match returns.of(function) {
                    Some(ends) => {
                        (self.timing_probes).extend(timing_probes(&mut sites, ends, entry, stacks))
                    }
                    None => sites = unprobed(Caveat::Unprobeable),
                }
            }
            self.sites
                .extend(sites.into_iter().map(|site| (site, entry)));
        }
    }

    pub fn name(&self) -> String {
        self.file
            .path()
            .file_name()
            .unwrap_or_default()
            .display()
            .to_string()
    }

    pub fn ids(&self) -> Range<SiteId> {
        self.first..self.first + self.sites.len() as SiteId
    }

    pub fn offset_of(&self, address: u64) -> Option<u64> {
        self.file.binary().ok()?.offset_of(address)
    }

    /// Each probe's file offset, and its cookie for the first copy of the file.
    pub fn probes(&self) -> impl Iterator<Item = (u64, Cookie)> {
        let of_sites = self
            .ids()
            .zip(&self.sites)
            .filter_map(|(site, (planned, _))| {
                let (address, condition) = planned.probe?;
                Some((
                    address,
                    Cookie {
                        site,
                        copy: 0,
                        condition,
                        timing: 0,
                    },
                ))
            });
        let all = of_sites.chain(self.timing_probes.iter().copied());
        all.filter_map(|(address, cookie)| Some((self.offset_of(address)?, cookie)))
    }

    /// The site at the start of the function at this address.
    pub fn entry_at(&self, address: u64) -> Option<SiteId> {
        let start_of = |entry: SiteId| self.sites[(entry - self.first) as usize].0.address;
        let index = self
            .sites
            .partition_point(|(_, entry)| start_of(*entry) < address);
        Some(self.sites.get(index)?.1).filter(|&entry| start_of(entry) == address)
    }

    /// Whether another file has the same code at the same offsets. A stripped copy has the same
    /// build ID, but another size.
    pub fn describes(&self, other: &MappedFile) -> bool {
        let traits = |file: &MappedFile| {
            let build_id = file.binary().ok()?.build_id().map(<[u8]>::to_vec);
            let name = file.path().file_name()?.to_owned();
            Some((name, build_id, file.stamp().size(), file.stamp().times().0))
        };
        traits(other).is_some_and(|other| Some(other) == traits(&self.file))
    }

    /// An error says why the file does not tell.
    pub fn inlined(&self, matcher: &mut Matcher) -> Result<Vec<InlinedFunction>, String> {
        let binary = self.file.binary().map_err(ToString::to_string)?;
        let mut functions = self.inventory.inlined(binary)?;
        functions.retain(|function| {
            let has_site = function
                .copies
                .iter()
                .any(|&at| self.entry_at(at).is_some());
            matcher.matches([function.symbol.function.clone()].into_iter()) || has_site
        });
        Ok(functions)
    }
}

fn own_stub((stub, callee): (u64, Callee)) -> Option<(u64, u64)> {
    match callee {
        Callee::Named(_, function) => Some((stub, function?)),
        Callee::Chosen => None,
    }
}

/// Takes the probes out of a function's sites, of which only the first is left. All count for that one.
fn timing_probes(
    sites: &mut Vec<Planned>,
    ends: Vec<(u64, u8)>,
    site: SiteId,
    stacks: u8,
) -> impl Iterator<Item = (u64, Cookie)> + use<> {
    // An empty function begins with its return.
    let mut roles = BTreeMap::new();
    let mut add = |probe, role: u8| {
        *roles
            .entry((probe, role == role::RETURNED))
            .or_insert(stacks) |= role
    };
    ends.into_iter()
        .for_each(|(address, role)| add((address, condition::ALWAYS), role));
    for planned in sites.iter_mut() {
        let is_restart = planned.role == SiteRole::Reentry;
        if let Some(probe) = planned.probe.take() {
            add(
                probe,
                if is_restart {
                    role::RESTART
                } else {
                    role::ENTRY
                },
            );
        }
    }
    sites.truncate(1);
    roles
        .into_iter()
        .map(move |(((address, condition), _), timing)| {
            (
                address,
                Cookie {
                    site,
                    copy: 0,
                    condition,
                    timing,
                },
            )
        })
}

impl Matcher {
    pub fn new(probing: Probing) -> Self {
        Self {
            matched: vec![false; probing.functions.len()],
            probing,
        }
    }

    fn matches(&mut self, names: impl Iterator<Item = String>) -> bool {
        if self.matched.is_empty() {
            return true;
        }
        let mut any_matched = false;
        for name in names {
            for (pattern, matched) in self.probing.functions.iter().zip(&mut self.matched) {
                if pattern.matches_function(&name) {
                    (any_matched, *matched) = (true, true);
                }
            }
        }
        any_matched
    }

    fn typed(&self, keep: impl Fn(bool) -> bool) -> Vec<&str> {
        let patterns = self.probing.functions.iter().zip(&self.matched);
        patterns
            .filter(|(_, matched)| keep(**matched))
            .map(|(pattern, _)| pattern.text.as_str())
            .collect()
    }

    pub fn closing_note(&self) -> Option<Note> {
        let unmatched = self.typed(|matched| !matched);
        let message = format!("--function {} matched no function", unmatched.join(", "));
        (!unmatched.is_empty()).then(|| Note::warning("function_not_found", message))
    }

    /// The error for files in which there is nothing to probe.
    pub fn explain_nothing(&mut self, listings: &[Arc<Listing>]) -> anyhow::Error {
        const SHOWN: usize = 3;
        if listings.is_empty() {
            return failure(
                "there is nothing to probe",
                "--module-exclude leaves no file; --module-include adds others",
            );
        }
        let files =
            Vec::from_iter(listings.iter().take(SHOWN).map(|listing| listing.name())).join(", ");
        let sites = || listings.iter().flat_map(|listing| &listing.sites);
        let inlined = listings
            .iter()
            .find_map(|listing| listing.inlined(self).ok()?.into_iter().next());
        let typed = self.typed(|_| true);
        let hint = if sites().any(|(site, _)| site.caveat == Some(Caveat::Resolver)) {
            "that symbol only chooses among implementations; probe those, as in --function '__memmove_*'".to_owned()
        } else if sites().next().is_some() {
            "the kernel cannot probe the instructions that it takes; choose its callers instead"
                .to_owned()
        } else if let Some(function) = inlined {
            format!(
                "{} was inlined everywhere; build with -fno-inline, or count its callers",
                function.symbol.function
            )
        } else {
            let functions = listings
                .iter()
                .flat_map(|listing| &listing.inventory.functions);
            let is_near = |name: &String| {
                typed
                    .iter()
                    .any(|glob| name.contains(glob.trim_matches('*')))
            };
            let near = functions
                .filter_map(|function| function.names().next())
                .filter(is_near);
            match Vec::from_iter(near.take(SHOWN)).join(", ") {
                near if near.is_empty() => "a library's functions need --module-include, and a stripped file its debug file".to_owned(),
                near => format!("a pattern must match the whole name, such as {near}"),
            }
        };
        let message = match typed[..] {
            [] => format!("{files} has no function that can be probed"),
            _ => format!(
                "--function {} matches nothing that can be probed in {files}",
                typed.join(", ")
            ),
        };
        failure(message, hint)
    }
}

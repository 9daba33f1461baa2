//! The routes that say what can be measured here.

use std::path::Path;

use axum::Json;
use caliper_base::text;
use caliper_database::databases_folder;
use caliper_plan::Machine;
use caliper_plan::event::EventCatalog;
use caliper_plan::measurement::{self, Measurement};
use caliper_plan::phases::Request;
use caliper_sys::cgroup::Hierarchy;
use caliper_sys::events::Trial;
use caliper_sys::user::Account;
use caliper_sys::{clock, host, procfs};
use serde_json::{Value, json};

use super::form;
use super::reply::{Parameters, Reply};
use super::server::Server;

const MOST_ARGUMENT_BYTES: usize = 1024;

pub fn info(server: &Server, _: &Parameters) -> Reply<Json<Value>> {
    let uname = host::uname();
    Ok(Json(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "host": uname.host,
        "kernel": uname.release,
        "folder": databases_folder().to_string_lossy(),
        "viewer": server.viewer,
    })))
}

pub fn choices(server: &Server, _: &Parameters) -> Reply<Json<Value>> {
    server.may_act()?;
    let machine = Machine::this();
    let describe = |name: String| {
        let found = Measurement::find(Path::new(&name)).ok()??;
        let options = form::OPTIONS.iter().filter(|option| found.takes(option));
        Some(json!({
            "name": name,
            "description": found.description,
            "details": (server.command_line.describe)(&machine, &found).join("; "),
            "available": machine.collection(&found, &Request::default()).is_ok(),
            "options": options.collect::<Vec<_>>(),
        }))
    };
    let events = EventCatalog::host().generic_events().into_iter();
    let events = events.filter(|event| machine.try_all(&event.encodings, Trial::COUNTING).is_ok());
    let cgroups = Hierarchy::preferred().map(|tree| tree.scan());
    Ok(Json(json!({
        "default": measurement::DEFAULT,
        "measurements": Measurement::names().into_iter().filter_map(describe).collect::<Vec<_>>(),
        "events": events.map(|event| (event.name, event.meaning)).collect::<Vec<_>>(),
        "cgroups": cgroups.into_iter().flatten().map(|(_, path)| path).collect::<Vec<_>>(),
        "directory": std::env::current_dir().unwrap_or_default().to_string_lossy(),
    })))
}

pub fn processes(server: &Server, _: &Parameters) -> Reply<Json<Value>> {
    server.may_act()?;
    let mut users = std::collections::HashMap::new();
    let describe = |pid: u32| {
        let (tid, stat) = procfs::living_thread(pid).filter(|(_, stat)| !stat.is_kernel_thread)?;
        let uid = *procfs::status_numbers(tid, "Uid").first()?;
        let find = || Account::find(&uid.to_string()).map(|account| account.name);
        let user = users.entry(uid).or_insert_with(find).clone();
        let command = text::from_bytes(&procfs::arguments(tid, MOST_ARGUMENT_BYTES));
        Some(json!({
            "pid": pid,
            "user": user,
            "name": text::from_bytes(&stat.name),
            "command": command.replace('\0', " ").trim_end(),
            "cpu_ns": clock::process_cpu_ns(pid),
        }))
    };
    let processes = procfs::pids().into_iter().filter_map(describe);
    Ok(Json(processes.collect()))
}

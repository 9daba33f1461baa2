//! Caliper and perf must hand the kernel the same numbers for the same name.

mod perf;

use std::process::Command;

use caliper_plan::event::{EventCatalog, EventName, generic};

use self::perf::{Numbers, of_perf, perf_in, sysfs};

fn of_caliper(event: EventName) -> Vec<Numbers> {
    let encodings = event.definition.encodings.iter();
    let mut all: Vec<Numbers> = encodings
        .map(|encoding| {
            let [config, config1, config2] = encoding.config;
            [
                encoding.kind.into(),
                config,
                config1,
                config2,
                (!event.user).into(),
                (!event.kernel).into(),
            ]
        })
        .collect();
    all.sort();
    all
}

#[test]
fn generic_and_raw_names_have_perfs_encodings() {
    let all = generic::all();
    let not_perfs = ["cpu-op-cycles", "data-ear-events"];
    let names = all
        .iter()
        .flat_map(|event| event.names())
        .filter(|name| !not_perfs.contains(name));
    let others = [
        "r1a8",
        "r40004A3:u",
        "cycles:k",
        "page-faults:u",
        "LLC-load-misses:uk",
    ];
    let sysfs = sysfs();
    let catalog = EventCatalog::of_sysfs(&sysfs.path().join("bus/event_source/devices"));
    for name in names.chain(others) {
        let ours = of_caliper(catalog.find(name).unwrap());
        assert_eq!(ours, of_perf(&mut perf_in(&sysfs), name), "{name}");
    }
}

#[test]
fn terms_have_perfs_encodings() {
    let sysfs = sysfs();
    let catalog = EventCatalog::of_sysfs(&sysfs.path().join("bus/event_source/devices"));
    for name in [
        "cpu/event=0x3c/",
        "cpu/event=0xfa7,umask=255/u",
        "cpu/event=0xa3,umask=4,cmask=4,inv,edge=1/k",
        "cpu/event=0xb7,umask=1,offcore_rsp=0x3fbc008fff/",
        "cpu/event=1,filter=0x1a5/",
        "cpu/config=0x1234,config1=5,config2=0xffffffffffffffff/",
        "cpu/r1a8/",
        "cpu/event=2,name=mine/",
        "cpu/mem-loads/",
        "cpu/mem-loads,cmask=2/u",
        "cpu/by-core,filter=7/",
        "mem-loads",
    ] {
        let ours = of_caliper(catalog.find(name).unwrap());
        assert_eq!(ours, of_perf(&mut perf_in(&sysfs), name), "{name}");
    }
}

#[test]
fn this_hosts_own_events_have_perfs_encodings() {
    let named = EventCatalog::host()
        .sysfs_events()
        .into_iter()
        .map(|event| event.name);
    // Other PMUs can have events that perf opens only in a group, or with more terms.
    let named = named.filter(|name| name.starts_with("msr/"));
    for name in
        named.chain(["software/config=2/u", "task-clock", "branch-misses"].map(String::from))
    {
        let ours = of_caliper(EventName::parse(&name).unwrap());
        assert_eq!(ours, of_perf(&mut Command::new("perf"), &name), "{name}");
    }
}

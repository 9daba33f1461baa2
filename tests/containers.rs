//! `--unit`, `--container` and `--pod`, on cgroups and folders of the shapes that runtimes make.

use crate::cgroup_filters::{burn_in, measure};
use crate::support::{Cgroup, Scratch, args};

/// An ID that no other test uses. It starts with `prefix`.
fn container_id(prefix: u64, suffix: u8) -> String {
    format!("{prefix:016x}{}{suffix:02x}", "c".repeat(46))
}

fn pod_uid() -> String {
    format!(
        "{:08x}-0000-4000-8000-{:012x}",
        rand::random::<u32>(),
        rand::random::<u32>()
    )
}

#[test]
fn a_unit_is_found_by_its_short_name() {
    let (scratch, top) = (Scratch::new(), Cgroup::new());
    let name = format!("web{}", rand::random::<u32>());
    let unit = top.child(&format!("system.slice/{name}.service"));
    let other = top.child(&format!("system.slice/{name}-db.service"));
    let samples = measure(&scratch, args!["--unit", name], || {
        burn_in(&unit.child("worker"), "inside");
        burn_in(&other, "outside");
    });
    samples.assert_faults("inside", 100);
    samples.assert_lacks("process", "outside");
    let output = scratch.caliper(args!["-e", 1, "--unit", format!("{name}x")]);
    output.exits(125).says(&format!("did you mean `{name}`"));
}

#[test]
fn containers_of_each_runtime_are_found_by_a_prefix() {
    let (scratch, top) = (Scratch::new(), Cgroup::new());
    let layouts = [
        "docker/ID",
        "system.slice/docker-ID.scope",
        "machine.slice/libpod-ID.scope/container",
        "k8s.io/ID",
        "crio-ID.scope",
    ];
    let ids = layouts.map(|_| container_id(rand::random(), 0));
    let cgroups: Vec<Cgroup> = layouts
        .iter()
        .zip(&ids)
        .map(|(layout, id)| top.child(&layout.replace("ID", id)))
        .collect();
    let monitor = top.child(&format!("machine.slice/libpod-conmon-{}.scope", ids[2]));
    let filters = ids
        .iter()
        .flat_map(|id| args!["--container", id[..12]])
        .collect();
    let samples = measure(&scratch, filters, || {
        cgroups.iter().for_each(|cgroup| burn_in(cgroup, "inside"));
        burn_in(&monitor, "outside");
    });
    for id in &ids {
        samples.having("container", id).assert_faults("inside", 100);
    }
    samples.assert_lacks("process", "outside");
}

#[test]
fn an_ambiguous_or_unknown_container_is_refused() {
    let (scratch, top) = (Scratch::new(), Cgroup::new());
    let prefix = rand::random();
    let ids = [1, 2].map(|suffix| container_id(prefix, suffix));
    let _cgroups = ids.each_ref().map(|id| top.child(&format!("docker/{id}")));
    let attempt = |id: &str| scratch.caliper(args!["-e", 1, "--container", id]);
    attempt(&ids[0][..16])
        .exits(2)
        .says("ambiguous")
        .says(&ids[0])
        .says(&ids[1]);
    attempt(&container_id(prefix, 3))
        .exits(125)
        .says("there is no container");
    attempt("my-container").exits(2).says("not the name");
}

#[test]
fn a_pod_is_named_from_the_kubelets_files_under_either_driver() {
    let (scratch, top) = (Scratch::new(), Cgroup::new());
    let (shop_uid, test_uid) = (pod_uid(), pod_uid());
    let [shop_id, test_id] = [(); 2].map(|()| container_id(rand::random(), 0));
    scratch.write(format!("var/log/pods/shop_web-0_{shop_uid}/app/0.log"), "");
    scratch.write(format!("var/log/pods/test_web-0_{test_uid}/app/0.log"), "");
    let slice = format!("kubepods-burstable-pod{}.slice", shop_uid.replace('-', "_"));
    let shop = top.child(&format!("kubepods.slice/kubepods-burstable.slice/{slice}"));
    let test = top.child(&format!("kubepods/besteffort/pod{test_uid}"));

    // The containers start after the run has.
    let work = || {
        burn_in(
            &shop.child(&format!("cri-containerd-{shop_id}.scope")),
            "inside",
        );
        burn_in(&test.child(&test_id), "inside");
    };
    for (namespace, id) in [("shop", &shop_id), ("test", &test_id)] {
        let samples = measure(&scratch, args!["--pod", format!("{namespace}/web-0")], work);
        samples.assert_faults("inside", 100);
        assert_eq!(
            ["namespace", "pod", "container"].map(|column| samples.distinct(column)),
            [[namespace], ["web-0"], [id]]
        );
    }
    let mut ambiguous = scratch.command(args!["-e", 1, "--pod", "web-0"]);
    crate::support::run(ambiguous.env("CALIPER_HOST_ROOT", scratch.path()))
        .exits(2)
        .says("shop/web-0, test/web-0");
}

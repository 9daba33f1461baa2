//! The kernel, its modules and BPF programs.

mod smoke {
    use super::super::hottest;
    use crate::support::{Build, Scratch, args};

    #[test]
    fn bpf_program_loaded_during_the_run_is_named() {
        let scratch = Scratch::new();
        scratch.ok(args!["-s", "1ms", Build::c("names/run_bpf.c").path()]);
        let samples = scratch.table("samples");
        let bpf = samples.having("module", "[bpf]");
        assert!(bpf.cpu_ms() > 50.0, "{:#?}", samples.counts("function"));
        assert!(
            hottest(&bpf).contains("_busy_filter"),
            "{:#?}",
            bpf.counts("function")
        );
        let from_kernel = bpf.share(|row| row.stack().contains(&"bpf_prog_test_run_skb_[k]"));
        assert!(from_kernel > 0.8, "{:#?}", bpf.counts("stack"));
    }
}

mod guest {
    use std::fs;

    use super::super::{mentions, profile_by};
    use crate::support::{Scratch, guest_only};

    #[test]
    fn module_loaded_during_the_run_is_named() {
        guest_only!();
        let script = "insmod /modules/brd.ko rd_nr=1 rd_size=8192
            for round in $(seq 20); do dd if=/dev/zero of=/dev/ram0 bs=4k count=2048 oflag=direct; done";
        let (_, samples) = profile_by("1ms", &Scratch::new(), script);
        let module = samples.having("module", "[brd]");
        assert!(
            module.share(|row| row.stack().contains(&"brd_submit_bio_[k]")) > 0.5,
            "{:#?}",
            module.counts("stack")
        );
    }

    #[test]
    fn hidden_kernel_symbols_leave_kernel_time_unnamed_with_one_warning() {
        guest_only!();
        let (scratch, setting) = (Scratch::new(), "/proc/sys/kernel/kptr_restrict");
        let before = fs::read(setting).unwrap();
        fs::write(setting, "2").unwrap();
        let (output, samples) = profile_by(
            "1ms",
            &scratch,
            "dd if=/dev/zero of=/dev/null bs=1M count=300",
        );
        fs::write(setting, before).unwrap();
        assert!(samples.share(|row| row.text("module") == "[kernel]") > 0.5);
        let kernel = samples.having("module", "[kernel]");
        assert_eq!(
            kernel.share(|row| row.text("function").starts_with("[kernel]+0x0")),
            1.0
        );
        assert_eq!(mentions(&output, "/proc/kallsyms"), 1, "{}", output.stderr);
    }
}

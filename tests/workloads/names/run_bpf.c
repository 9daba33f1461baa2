/* Loads a BPF program called `busy_filter`, and has the kernel run it until a sampler must have
   noticed it. */
#include <linux/bpf.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "burn.h"

int main(void) {
    static struct bpf_insn code[2000] = {{.code = BPF_LDX | BPF_MEM | BPF_W, .src_reg = 1}};
    for (int at = 1; at < 1999; at++) code[at] = (struct bpf_insn){.code = BPF_ALU64 | BPF_MUL | BPF_K, .imm = 3};
    code[1999] = (struct bpf_insn){.code = BPF_JMP | BPF_EXIT};
    static union bpf_attr load = {.prog_type = BPF_PROG_TYPE_SOCKET_FILTER, .insn_cnt = 2000, .prog_name = "busy_filter"};
    load.insns = (long)code;
    load.license = (long)"Dual MIT/GPL";
    static char packet[64];
    static union bpf_attr run = {.test = {.data_size_in = sizeof packet, .repeat = 500}};
    run.test.data_in = (long)packet;
    /* Before Linux 5.11 a program counts as locked memory, as the user's perf rings do. */
    setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY});
    /* By now Caliper has read the kernel's symbols, so the program is news to it. */
    BURN_MS(300);
    run.test.prog_fd = syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof load);
    for (long long end = thread_cpu_ns() + 200000000; thread_cpu_ns() < end;)
        if (syscall(SYS_bpf, BPF_PROG_TEST_RUN, &run, sizeof run)) return perror("bpf"), 1;
    sleep(2);
    return 0;
}

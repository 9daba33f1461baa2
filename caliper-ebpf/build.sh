#!/bin/sh
# Builds the eBPF object that the caliper binary embeds.
set -e
cd "$(dirname "$0")"
remap="--remap-path-prefix=$(dirname "$PWD")=/caliper --remap-path-prefix=$HOME/.cargo/registry/src=/crates --remap-path-prefix=$(rustc --print sysroot)=/rust"
RUSTC_BOOTSTRAP=1 RUSTFLAGS="--cfg=bpf_target_arch=\"x86_64\" -Cdebuginfo=2 -Clink-arg=--btf $remap" \
  cargo build --release --target bpfel-unknown-none -Zbuild-std=core
llvm-objcopy --strip-debug target/bpfel-unknown-none/release/caliper-ebpf ../caliper-user/ebpf/x86_64.o

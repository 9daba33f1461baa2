# `cargo xtask dist` defines `version`, and `tree`, the folder that becomes /usr.
Name: caliper
Version: %{version}
Release: 1
Summary: Whole-host performance analyzer built on eBPF
License: MIT OR Apache-2.0

# The binary is stripped and the pages are compressed already. Every rpm since RHEL 7's reads xz.
%global __os_install_post %{nil}
%global _build_id_links none
%global _binary_payload w3.xzdio

%description
Caliper measures a program, running processes or the whole host, saves a
database, and reports from the process down to the instruction. It walks
stacks without frame pointers. Its always-on agent is installed, but not
enabled.

%install
mkdir -p %{buildroot}
cp -a %{tree} %{buildroot}/usr

%post
# Makes the agent's user, and restarts an agent that is running. It enables nothing.
if command -v systemd-sysusers > /dev/null; then
    systemd-sysusers caliper.conf
fi
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload
    systemctl try-restart caliper-agent.service
fi

%preun
# Stops the agent, unless this is an upgrade. Its store stays.
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then
    systemctl disable --now caliper-agent.service
fi

%files
%defattr(-, root, root, -)
/usr/bin/caliper
/usr/lib/systemd/system/caliper-agent.service
/usr/lib/sysusers.d/caliper.conf
/usr/share/bash-completion/completions/caliper
/usr/share/fish/vendor_completions.d/caliper.fish
/usr/share/zsh/site-functions/_caliper
%doc /usr/share/doc/caliper
%doc /usr/share/man/man1/*

//! Accounts, and acting with the rights of the user who started Caliper.

use std::cell::Cell;
use std::ffi::CString;
use std::path::PathBuf;
use std::sync::{LazyLock, Once};

use nix::unistd::{self, Gid, Uid, User};

use super::capabilities::{Capabilities, Capability};

#[derive(Clone, Debug)]
pub struct Account {
    /// The number, for an account that the user database lacks.
    pub name: String,
    pub uid: Uid,
    pub gid: Gid,
    pub groups: Vec<Gid>,
    pub home: Option<PathBuf>,
}

impl Account {
    /// Looks up a name or a number. Any number is an account, as it is for the kernel.
    pub fn find(name: &str) -> Option<Self> {
        match User::from_name(name) {
            Ok(Some(user)) => Some(Self::from_user(user)),
            _ => name
                .parse()
                .ok()
                .filter(|&uid| uid != u32::MAX)
                .map(Self::from_uid),
        }
    }

    fn from_uid(uid: u32) -> Self {
        match User::from_uid(uid.into()) {
            Ok(Some(user)) => Self::from_user(user),
            _ => Self {
                name: uid.to_string(),
                uid: uid.into(),
                gid: uid.into(),
                groups: Vec::new(),
                home: None,
            },
        }
    }

    fn from_user(user: User) -> Self {
        let name = CString::new(user.name.as_str()).unwrap_or_default();
        Self {
            groups: unistd::getgrouplist(&name, user.gid).unwrap_or_default(),
            name: user.name,
            uid: user.uid,
            gid: user.gid,
            home: Some(user.dir),
        }
    }
}

/// The user who became root through `sudo` to run Caliper, if one did.
pub fn sudo_invoker() -> Option<&'static Account> {
    static INVOKER: LazyLock<Option<Account>> = LazyLock::new(|| {
        let number = |name| std::env::var(name).ok()?.parse::<u32>().ok();
        let uid = number("SUDO_UID").filter(|&uid| uid != 0 && Uid::effective().is_root())?;
        let mut account = Account::from_uid(uid);
        account.gid = number("SUDO_GID").map_or(account.gid, Gid::from);
        Some(account)
    });
    INVOKER.as_ref()
}

/// The user on whose behalf Caliper runs.
pub fn invoker_uid() -> Uid {
    sudo_invoker().map_or_else(Uid::current, |account| account.uid)
}

/// Runs `work` with the invoking user's rights to files: what it creates is theirs, and it opens
/// only what they could. That holds under `sudo`, and for a binary with file capabilities.
///
/// Only the calling thread changes, so `work` must open its files itself rather than on a pool. A
/// thread that it starts keeps the lesser rights for good. Calls may nest.
pub fn as_invoker<T>(work: impl FnOnce() -> T) -> T {
    let _restore = (!LOWERED.get()).then(Lowered::new);
    work()
}

thread_local! {
    static LOWERED: Cell<bool> = const { Cell::new(false) };
}

/// What to restore when [`as_invoker`] returns.
#[derive(Default)]
struct Lowered {
    groups: Option<Vec<Gid>>,
    capabilities: Option<Capabilities>,
}

impl Lowered {
    fn new() -> Self {
        LOWERED.set(true);
        let mut saved = Self::default();
        let mut lowered = true;
        if let Some(account) = sudo_invoker() {
            saved.groups = Some(unistd::getgroups().unwrap_or_default());
            // Leaving file-system UID 0 also suspends the capabilities that override file modes.
            lowered = set_file_identity(account.uid, account.gid, &account.groups);
        } else if !Uid::effective().is_root() {
            let held = Capabilities::current();
            let plain = held
                .without(Capability::DacOverride)
                .without(Capability::DacReadSearch);
            if plain != held {
                saved.capabilities = Some(held);
                lowered = plain.apply().is_ok();
            }
        }
        if !lowered {
            static WARNED: Once = Once::new();
            WARNED.call_once(|| log::warn!("cannot take on the invoking user's identity, so files are read and written with Caliper's own"));
        }
        saved
    }
}

impl Drop for Lowered {
    fn drop(&mut self) {
        if let Some(groups) = &self.groups {
            set_file_identity(Uid::effective(), Gid::effective(), groups);
        }
        if let Some(capabilities) = self.capabilities {
            // They stayed permitted, so this cannot be refused.
            let _ = capabilities.apply();
        }
        LOWERED.set(false);
    }
}

/// Returns whether the kernel agreed.
fn set_file_identity(uid: Uid, gid: Gid, groups: &[Gid]) -> bool {
    let groups: Vec<libc::gid_t> = groups.iter().map(|gid| gid.as_raw()).collect();
    // SAFETY: the pointer and length describe `groups`. libc's wrapper would change every thread.
    let grouped = unsafe { libc::syscall(libc::SYS_setgroups, groups.len(), groups.as_ptr()) } == 0;
    unistd::setfsgid(gid);
    unistd::setfsuid(uid);
    // These calls report no errors, only the previous value.
    grouped && unistd::setfsgid(gid) == gid && unistd::setfsuid(uid) == uid
}

//! libpfm4, which knows each CPU model's own events. It is loaded when first needed, if it is there.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::sync::OnceLock;

use bytemuck::Zeroable;
use perf_event_open_sys::bindings::perf_event_attr;

use super::events::Encoding;

const LIBRARY: &CStr = c"libpfm.so.4";

const SUCCESS: c_int = 0;
const ERR_NOTFOUND: c_int = -4;
const OS_NONE: c_int = 0;
const OS_PERF_EVENT: c_int = 1;
const KERNEL_AND_USER: c_int = 0x01 | 0x08;
const PMU_TYPE_CORE: c_int = 1;
const PMU_TYPE_UNCORE: c_int = 2;
const ATTR_UMASK: c_int = 1;
/// `PFM_PMU_MAX` grows with each release. The library refuses the numbers past its own.
const MOST_PMUS: c_int = 4096;

// The structures of `perfmon/pfmlib.h`. A `size` of 0 asks for the first version of each, which
// these cover.

#[derive(Zeroable)]
#[repr(C)]
struct PmuInfo {
    name: *const c_char,
    description: *const c_char,
    size: usize,
    pmu: c_int,
    kind: c_int,
    events: c_int,
    first_event: c_int,
    counts: [c_int; 3],
    /// The lowest bit says that the host has it.
    flags: u32,
}

#[derive(Zeroable)]
#[repr(C)]
struct EventInfo {
    name: *const c_char,
    description: *const c_char,
    equivalent: *const c_char,
    size: usize,
    code: u64,
    pmu: c_int,
    data_type: c_int,
    index: c_int,
    attributes: c_int,
    rest: [u32; 2],
}

#[derive(Zeroable)]
#[repr(C)]
struct AttributeInfo {
    name: *const c_char,
    description: *const c_char,
    equivalent: *const c_char,
    size: usize,
    code: u64,
    kind: c_int,
    rest: [u32; 3],
    default: u64,
}

#[derive(Zeroable)]
#[repr(C)]
struct EncodeArgument {
    attr: *mut perf_event_attr,
    full_name: *mut *mut c_char,
    size: usize,
    index: c_int,
    rest: [c_int; 3],
}

#[derive(Debug)]
pub struct Library {
    strerror: unsafe extern "C" fn(c_int) -> *const c_char,
    pmu_info: unsafe extern "C" fn(c_int, *mut PmuInfo) -> c_int,
    event_next: unsafe extern "C" fn(c_int) -> c_int,
    find_event: unsafe extern "C" fn(*const c_char) -> c_int,
    event_info: unsafe extern "C" fn(c_int, c_int, *mut EventInfo) -> c_int,
    attribute_info: unsafe extern "C" fn(c_int, c_int, c_int, *mut AttributeInfo) -> c_int,
    encode: unsafe extern "C" fn(*const c_char, c_int, c_int, *mut EncodeArgument) -> c_int,
}

/// A core PMU that the library has recognized on this host.
pub struct Model {
    pub name: String,
    pub description: String,
    first_event: c_int,
}

/// An event, or an event with one of its unit masks as `EVENT:MASK`.
pub struct Named {
    pub name: String,
    pub description: String,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Refusal {
    Unknown,
    Uncore,
    /// The event exists, but not with these masks or modifiers. In the library's words.
    Invalid(String),
}

impl Library {
    pub fn get() -> Option<&'static Self> {
        static LOADED: OnceLock<Option<Library>> = OnceLock::new();
        LOADED.get_or_init(Self::load).as_ref()
    }

    fn load() -> Option<Self> {
        // SAFETY: the name is a C string. The handle is never closed, so what it gives stays valid.
        let handle = unsafe { libc::dlopen(LIBRARY.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL) };
        if handle.is_null() {
            return None;
        }
        // SAFETY: each function has the type that the header of this ABI version gives it.
        unsafe {
            let initialize: unsafe extern "C" fn() -> c_int = function(handle, c"pfm_initialize")?;
            let library = Self {
                strerror: function(handle, c"pfm_strerror")?,
                pmu_info: function(handle, c"pfm_get_pmu_info")?,
                event_next: function(handle, c"pfm_get_event_next")?,
                find_event: function(handle, c"pfm_find_event")?,
                event_info: function(handle, c"pfm_get_event_info")?,
                attribute_info: function(handle, c"pfm_get_event_attr_info")?,
                encode: function(handle, c"pfm_get_os_event_encoding")?,
            };
            // If it fails, the library recognizes no PMU, and every later call says so.
            initialize();
            Some(library)
        }
    }

    pub fn models(&self) -> Vec<Model> {
        let pmus = (0..MOST_PMUS).filter_map(|id| self.pmu(id));
        pmus.filter(|pmu| pmu.flags & 1 != 0 && pmu.kind == PMU_TYPE_CORE)
            .map(|pmu| Model {
                name: text(pmu.name),
                description: text(pmu.description),
                first_event: pmu.first_event,
            })
            .collect()
    }

    pub fn events(&self, model: &Model) -> Vec<Named> {
        // SAFETY: the library checks the index.
        let next = |&index: &c_int| Some(unsafe { (self.event_next)(index) });
        let indexes = std::iter::successors(Some(model.first_event), next);
        let mut all = Vec::new();
        for event in indexes.map_while(|index| self.event(index)) {
            let name = text(event.name);
            let description = text(event.description);
            let attributes =
                (0..event.attributes).filter_map(|index| self.attribute(event.index, index));
            let before = all.len();
            all.extend(
                attributes
                    .filter(|attribute| attribute.kind == ATTR_UMASK)
                    .map(|mask| Named {
                        name: format!("{name}:{}", text(mask.name)),
                        description: text(mask.description),
                    }),
            );
            if all.len() == before {
                all.push(Named { name, description });
            }
        }
        all
    }

    /// The encoding and description of a core event, named as `[MODEL::]EVENT[:MASK...][:MODIFIER=N...]`.
    pub fn encode(&self, name: &str) -> Result<(Encoding, String), Refusal> {
        let c_string = |text: &str| CString::new(text).map_err(|_| Refusal::Unknown);
        let event_start = name.find("::").map_or(0, |at| at + 2);
        let masks = name[event_start..].find([':', '.']);
        let bare = c_string(&name[..masks.map_or(name.len(), |at| event_start + at)])?;
        // SAFETY: the name is a C string.
        let event = self.event(unsafe { (self.find_event)(bare.as_ptr()) });
        let event = event.ok_or(Refusal::Unknown)?;
        match self.pmu(event.pmu).map(|pmu| pmu.kind) {
            Some(PMU_TYPE_CORE) => {}
            Some(PMU_TYPE_UNCORE) => return Err(Refusal::Uncore),
            // The library's own names for the kernel's generic events and tracepoints.
            _ => return Err(Refusal::Unknown),
        }

        let name = c_string(name)?;
        let mut attr = perf_event_attr::default();
        let mut argument = EncodeArgument {
            attr: &raw mut attr,
            ..Zeroable::zeroed()
        };
        // SAFETY: the name is a C string, and both structures outlive the call. The library writes
        // only those fields of `attr` that every version of it has.
        match unsafe { (self.encode)(name.as_ptr(), KERNEL_AND_USER, OS_PERF_EVENT, &mut argument) }
        {
            SUCCESS => {}
            ERR_NOTFOUND => return Err(Refusal::Unknown),
            // SAFETY: it takes any number.
            code => return Err(Refusal::Invalid(text(unsafe { (self.strerror)(code) }))),
        }
        // SAFETY: every member of these unions is an integer of the same size.
        let more = unsafe { [attr.__bindgen_anon_3.config1, attr.__bindgen_anon_4.config2] };
        let encoding = Encoding {
            kind: attr.type_,
            config: [attr.config, more[0], more[1]],
            ..Encoding::default()
        };
        Ok((encoding, text(event.description)))
    }

    fn pmu(&self, id: c_int) -> Option<PmuInfo> {
        let mut info = PmuInfo::zeroed();
        // SAFETY: the library checks the number, and writes no more than the structure holds.
        (unsafe { (self.pmu_info)(id, &mut info) } == SUCCESS).then_some(info)
    }

    fn event(&self, index: c_int) -> Option<EventInfo> {
        let mut info = EventInfo::zeroed();
        // SAFETY: the library checks the index, and writes no more than the structure holds.
        (index >= 0 && unsafe { (self.event_info)(index, OS_NONE, &mut info) } == SUCCESS)
            .then_some(info)
    }

    fn attribute(&self, event: c_int, index: c_int) -> Option<AttributeInfo> {
        let mut info = AttributeInfo::zeroed();
        // SAFETY: the library checks both indexes, and writes no more than the structure holds.
        (unsafe { (self.attribute_info)(event, index, OS_NONE, &mut info) } == SUCCESS)
            .then_some(info)
    }
}

/// # Safety
/// `handle` is open, and `F` is the pointer type of the function called `name`.
unsafe fn function<F>(handle: *mut c_void, name: &CStr) -> Option<F> {
    // SAFETY: by the caller's promise.
    unsafe {
        let address = libc::dlsym(handle, name.as_ptr());
        (!address.is_null()).then(|| std::mem::transmute_copy(&address))
    }
}

/// A string out of the library's tables.
fn text(string: *const c_char) -> String {
    if string.is_null() {
        return String::new();
    }
    // SAFETY: the library's strings are static, and end in a zero.
    let string = unsafe { CStr::from_ptr(string) };
    string.to_string_lossy().trim().to_owned()
}

//! The entries of DWARF, as a tree that can be walked in any direction and from unit to unit.

use std::cell::{OnceCell, RefCell};
use std::path::{Component, PathBuf};
use std::rc::Rc;

use caliper_base::text;
use gimli::{
    AttributeValue, DebugInfoOffset, DebuggingInformationEntry, DwAt, DwTag, Dwarf, Reader,
    UnitHeader, UnitOffset, constants,
};
use rustc_hash::FxHashMap;

use super::mapped::Bytes;
use super::protocol::STRING_LIMIT;

/// How many references may lie between an inlined call and its function's declaration.
const MOST_REFERENCES: usize = 8;
/// The linker leaves what it has dropped near address 0.
pub const FIRST_KEPT_ADDRESS: u64 = 0x200;

/// The units that have been parsed, by the address of their file's sections and their offset.
#[derive(Default)]
pub struct Units {
    parsed: RefCell<FxHashMap<(usize, usize), Rc<Unit>>>,
    headers: RefCell<FxHashMap<usize, Vec<UnitHeader<Bytes>>>>,
}

struct Unit {
    unit: gimli::Unit<Bytes>,
    tree: OnceCell<Tree>,
}

/// What it takes a pass over a whole unit to know.
#[derive(Default)]
struct Tree {
    /// Of functions, types and namespaces: the nearest of those around each, and for a type with no
    /// name, how many such that has up to this one.
    scopes: FxHashMap<UnitOffset, (Option<UnitOffset>, u32)>,
    /// By abstract function: the start of a copy that is not inlined.
    copies: FxHashMap<UnitOffset, u64>,
}

#[derive(Clone)]
pub struct Entry<'a> {
    units: &'a Units,
    dwarf: &'a Dwarf<Bytes>,
    unit: Rc<Unit>,
    own: DebuggingInformationEntry<Bytes>,
}

fn key(dwarf: &Dwarf<Bytes>) -> usize {
    std::ptr::from_ref(dwarf).addr()
}

pub fn is_type(tag: DwTag) -> bool {
    matches!(
        tag,
        constants::DW_TAG_class_type
            | constants::DW_TAG_structure_type
            | constants::DW_TAG_union_type
            | constants::DW_TAG_enumeration_type
    )
}

pub fn start_of(
    unit: gimli::UnitRef<Bytes>,
    entry: &DebuggingInformationEntry<Bytes>,
) -> Option<u64> {
    let first = unit.die_ranges(entry).ok()?.next().ok()??;
    Some(first.begin).filter(|&start| start >= FIRST_KEPT_ADDRESS)
}

impl Units {
    /// The sections must stay where they are for as long as this lives.
    pub fn entry<'a>(
        &'a self,
        dwarf: &'a Dwarf<Bytes>,
        unit: &gimli::Unit<Bytes>,
        offset: UnitOffset,
    ) -> Option<Entry<'a>> {
        Entry::new(
            self,
            dwarf,
            self.unit(dwarf, &unit.header, Some(unit))?,
            offset,
        )
    }

    /// A split unit takes the bases of its addresses from one that has been given its skeleton's.
    fn unit(
        &self,
        dwarf: &Dwarf<Bytes>,
        header: &UnitHeader<Bytes>,
        like: Option<&gimli::Unit<Bytes>>,
    ) -> Option<Rc<Unit>> {
        let place = (key(dwarf), header.offset().0);
        if let Some(known) = self.parsed.borrow().get(&place) {
            return Some(known.clone());
        }
        let mut unit = dwarf.unit(header.clone()).ok()?;
        like.inspect(|like| unit.copy_relocated_attributes(like));
        let tree = OnceCell::new();
        let unit = Rc::new(Unit { unit, tree });
        self.parsed.borrow_mut().insert(place, unit.clone());
        Some(unit)
    }

    pub fn anywhere<'a>(
        &'a self,
        dwarf: &'a Dwarf<Bytes>,
        offset: DebugInfoOffset,
    ) -> Option<Entry<'a>> {
        let mut all = self.headers.borrow_mut();
        let headers = all.entry(key(dwarf)).or_insert_with(|| {
            let mut units = dwarf.units();
            std::iter::from_fn(|| units.next().ok()?).collect()
        });
        let after = headers.partition_point(|header| header.offset().0 <= offset.0);
        let header = &headers[after.checked_sub(1)?];
        Entry::new(
            self,
            dwarf,
            self.unit(dwarf, header, None)?,
            offset.to_unit_offset(header)?,
        )
    }
}

impl<'a> Entry<'a> {
    fn new(
        units: &'a Units,
        dwarf: &'a Dwarf<Bytes>,
        unit: Rc<Unit>,
        at: UnitOffset,
    ) -> Option<Self> {
        let own = unit.unit.entry(at).ok()?;
        Some(Self {
            units,
            dwarf,
            unit,
            own,
        })
    }

    fn beside(&self, offset: UnitOffset) -> Option<Self> {
        Self::new(self.units, self.dwarf, self.unit.clone(), offset)
    }

    pub fn tag(&self) -> DwTag {
        self.own.tag()
    }

    /// No other entry has it.
    pub fn id(&self) -> (usize, usize, usize) {
        (
            key(self.dwarf),
            self.unit.unit.header.offset().0,
            self.own.offset().0,
        )
    }

    pub fn has(&self, attribute: DwAt) -> bool {
        !matches!(
            self.own.attr_value(attribute),
            None | Some(AttributeValue::Flag(false))
        )
    }

    pub fn number(&self, attribute: DwAt) -> Option<u64> {
        self.own.attr_value(attribute)?.udata_value()
    }

    pub fn text(&self, attribute: DwAt) -> Option<String> {
        self.spell(self.own.attr_value(attribute)?)
    }

    fn spell(&self, value: AttributeValue<Bytes>) -> Option<String> {
        let bytes = self.dwarf.attr_string(&self.unit.unit, value).ok()?;
        let bytes = bytes.to_slice().ok()?;
        (bytes.len() < STRING_LIMIT).then(|| text::from_bytes(&bytes))
    }

    pub fn follow(&self, attribute: DwAt) -> Option<Self> {
        match self.own.attr_value(attribute)? {
            AttributeValue::UnitRef(offset) => self.beside(offset),
            AttributeValue::DebugInfoRef(offset) => self.units.anywhere(self.dwarf, offset),
            AttributeValue::DebugInfoRefSup(offset) => {
                self.units.anywhere(self.dwarf.sup()?, offset)
            }
            _ => None,
        }
    }

    /// Itself, the abstract function of which it is a copy, and that one's declaration.
    pub fn lineage(&self) -> Vec<Self> {
        let links = [
            constants::DW_AT_specification,
            constants::DW_AT_abstract_origin,
        ];
        let next = |entry: &Self| links.into_iter().find_map(|link| entry.follow(link));
        Vec::from_iter(std::iter::successors(Some(self.clone()), next).take(MOST_REFERENCES))
    }

    pub fn language(&self) -> Option<gimli::DwLang> {
        let root = self.beside(self.unit.unit.header.root_offset())?;
        match root.own.attr_value(constants::DW_AT_language)? {
            AttributeValue::Language(language) => Some(language),
            _ => None,
        }
    }

    /// The file in which it is declared.
    pub fn file(&self) -> Option<String> {
        let AttributeValue::FileIndex(index) = self.own.attr_value(constants::DW_AT_decl_file)?
        else {
            return None;
        };
        let header = self.unit.unit.line_program.as_ref()?.header();
        let file = header.file(index)?;
        let base = self.unit.unit.comp_dir.clone().map(AttributeValue::String);
        let parts = base
            .into_iter()
            .chain(file.directory(header))
            .chain([file.path_name()]);
        let path: PathBuf = parts.filter_map(|part| self.spell(part)).collect();
        path.into_os_string().into_string().ok()
    }

    pub fn children(&self) -> Vec<Self> {
        let mut children = Vec::new();
        let Ok(mut tree) = self.unit.unit.entries_tree(Some(self.own.offset())) else {
            return children;
        };
        if let Ok(mut below) = tree.root().map(|root| root.children()) {
            while let Ok(Some(child)) = below.next() {
                children.extend(self.beside(child.entry().offset()));
            }
        }
        children
    }

    /// The function, type or namespace around it.
    pub fn scope(&self) -> Option<Self> {
        self.beside(self.tree().scopes.get(&self.own.offset())?.0?)
    }

    /// Which of the types with no name in its scope it is, from 1.
    pub fn ordinal(&self) -> u32 {
        (self.tree().scopes.get(&self.own.offset())).map_or(0, |place| place.1)
    }

    /// The start of a copy of this abstract function that is not inlined.
    pub fn copy(&self) -> Option<u64> {
        self.tree().copies.get(&self.own.offset()).copied()
    }

    fn tree(&self) -> &Tree {
        self.unit.tree.get_or_init(|| {
            let (unit, mut tree) = (self.unit.unit.unit_ref(self.dwarf), Tree::default());
            // The scopes around an entry: the depth, the offset and the unnamed types of each.
            let mut open = vec![(isize::MIN, None, 0)];
            let mut entries = unit.entries();
            while let Ok(Some(entry)) = entries.next_dfs() {
                let (tag, offset) = (entry.tag(), entry.offset());
                while open.pop_if(|scope| scope.0 >= entry.depth()).is_some() {}
                let is_function = tag == constants::DW_TAG_subprogram;
                let is_scope = is_function || is_type(tag) || tag == constants::DW_TAG_namespace;
                if let Some((_, around, unnamed)) = open.last_mut().filter(|_| is_scope) {
                    *unnamed += u32::from(is_type(tag) && !entry.has_attr(constants::DW_AT_name));
                    tree.scopes.insert(offset, (*around, *unnamed));
                    open.push((entry.depth(), Some(offset), 0));
                }
                if is_function
                    && let Some(AttributeValue::UnitRef(origin)) =
                        entry.attr_value(constants::DW_AT_abstract_origin)
                    && let Some(start) = start_of(unit, entry)
                {
                    tree.copies.entry(origin).or_insert(start);
                }
            }
            tree
        })
    }
}

/// Without `.` and `..`, so that a header has one path however it was included.
pub fn normalize(path: &str) -> String {
    let mut plain = PathBuf::new();
    for part in std::path::Path::new(path).components() {
        if part != Component::ParentDir || !plain.pop() {
            plain.push(part);
        }
    }
    plain.to_string_lossy().into_owned()
}

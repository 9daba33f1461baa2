//! Where a build of V8 keeps its fields. It states many in symbols, and the rest go by its version.

use caliper_binary::Binary;
use caliper_common::runtime::v8::Layout;

use crate::symbols::Symbols;

pub const BYTECODE_SIZES: &str = "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE";
const OLDEST: (u32, u32) = (10, 2);
const NEWEST: (u32, u32) = (14, 6);

/// The numbers of the kinds of objects.
#[derive(Clone, Debug, Default)]
pub struct Types {
    pub shared: u16,
    pub script: u16,
    pub scope: u16,
    pub bytecode: u16,
    pub code: u16,
    /// The object that has the instructions of a `code` in it.
    pub instructions: u16,
    pub byte_arrays: [u16; 2],
}

#[derive(Clone, Debug, Default)]
pub struct Offsets {
    pub version: (u32, u32),
    pub walk: Layout,
    pub types: Types,
    pub shared_name: u32,
    /// The index of a scope's first word that is not always there.
    pub scope_variables: u32,
    pub bytecode_start: u32,
    pub bytecode_positions: u32,
    /// From the object that has the instructions to the first of them, and to its field for their `code`.
    pub instructions_start: u32,
    pub instructions_code: Option<u32>,
    pub code_size: u32,
    pub code_data: u32,
    pub code_positions: u32,
    /// Indexes into the data for deoptimizing.
    pub data_literals: u32,
    pub data_shared: u32,
    pub data_inlining: u32,
    /// The size of each bytecode, once for each width of operands. A stripped file may not tell.
    pub bytecode_sizes: Vec<u8>,
}

impl Offsets {
    pub fn read(binary: &Binary, symbols: &Symbols, version: (u32, u32)) -> Option<Self> {
        // The name of a field's symbol ends in its type, which is often renamed.
        let stated = |prefix: &str| {
            let value = symbols.value(symbols.beginning(&format!("v8dbg_{prefix}"))?)?;
            u16::try_from(value).ok()
        };
        let sizes = symbols
            .range(BYTECODE_SIZES)
            .filter(|sizes| sizes.end - sizes.start <= 1024);
        let sizes = sizes.and_then(|sizes| binary.read(sizes.start, sizes.end - sizes.start));
        Self::new(version, stated, sizes.unwrap_or_default())
    }

    /// `stated` gives the constant whose name begins so.
    pub fn new(
        version: (u32, u32),
        stated: impl Fn(&str) -> Option<u16>,
        bytecode_sizes: Vec<u8>,
    ) -> Option<Self> {
        if !(OLDEST..=NEWEST).contains(&version) {
            return None;
        }
        let field = |prefix: &str| stated(&format!("class_{prefix}")).map(u32::from);
        let kind = |name: &str| stated(&format!("type_{name}__"));
        let index = |name: &str| stated(&format!("DeoptimizationData{name}Index")).map(u32::from);
        let instructions_start = field("InstructionStream__instruction_start__");
        // Until then, code had its relocations first.
        let code_data = if version < (11, 8) { 16 } else { 8 };
        Some(Self {
            version,
            walk: Layout {
                function_shared: field("JSFunction__shared__")?,
                shared_data: 8,
                shared_script: field("SharedFunctionInfo__script")?,
                shared_flags: field("SharedFunctionInfo__flags__").filter(|&flags| flags >= 8)?,
            },
            types: Types {
                shared: kind("SharedFunctionInfo")?,
                script: kind("Script")?,
                scope: kind("ScopeInfo")?,
                bytecode: kind("BytecodeArray")?,
                code: kind("Code")?,
                instructions: kind("InstructionStream").or(kind("Code"))?,
                byte_arrays: [
                    kind("ByteArray")?,
                    kind("TrustedByteArray").or(kind("ByteArray"))?,
                ],
            },
            shared_name: field("SharedFunctionInfo__name_or_scope_info__")?,
            scope_variables: stated("scopeinfo_idx_first_vars")?.into(),
            bytecode_start: field("BytecodeArray__data__").filter(|&start| start > 0)?,
            bytecode_positions: if version >= (12, 4) { 24 } else { 32 },
            instructions_start: instructions_start.or(field("Code__instruction_start__"))?,
            instructions_code: instructions_start.map(|_| 8),
            code_size: field("Code__instruction_size__").unwrap_or(56),
            code_data,
            code_positions: code_data + 8,
            data_literals: index("LiteralArray").unwrap_or(2),
            data_shared: index("WrappedSharedFunctionInfo")
                .or(index("SharedFunctionInfo"))
                .unwrap_or(6),
            data_inlining: index("InliningPositions").unwrap_or(7),
            bytecode_sizes,
        })
    }
}

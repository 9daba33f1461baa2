//! Builds the rows that the symbolizer hands out.

use caliper_model::{Code, Frame, FrameId, Language, Module, ModuleId, Segment, Symbol};

/// What is known about one address.
#[derive(Clone, Debug)]
pub(super) struct ResolvedFrame {
    pub address: u64,
    pub function_start: Option<u64>,
    pub named: bool,
    pub symbols: Vec<Symbol>,
}

impl ResolvedFrame {
    /// A function known only by its name.
    pub fn named(address: u64, start: u64, function: String) -> Self {
        Self {
            address,
            function_start: Some(start),
            named: true,
            symbols: vec![Symbol::named(function)],
        }
    }

    /// The stand-in that keeps the samples from `start` on together.
    pub fn unnamed(address: u64, module: &str, start: u64) -> Self {
        Self {
            address,
            function_start: None,
            named: false,
            symbols: vec![Symbol::named(format!("{module}+{start:#x}"))],
        }
    }
}

/// The rows that are new since the last drain.
#[derive(Default)]
pub(super) struct Output {
    rows: Segment,
    modules: ModuleId,
    /// The modules that are not files, by name.
    special: Vec<(String, ModuleId)>,
}

impl Output {
    pub fn frame(&mut self, id: FrameId, module: ModuleId, frame: ResolvedFrame) {
        self.rows.frames.push(Frame {
            id,
            module,
            address: frame.address,
            function_start: frame.function_start,
            named: frame.named,
            symbols: frame.symbols,
        });
    }

    pub fn code(&mut self, code: Code) {
        self.rows.code.push(code);
    }

    /// Gives the module its ID.
    pub fn module(&mut self, module: Module) -> ModuleId {
        let id = self.modules;
        self.modules = id.wrapping_add(1);
        self.rows.modules.push(Module { id, ..module });
        id
    }

    /// Replaces the row of a module.
    pub fn correct_module(&mut self, module: Module) {
        self.rows.modules.push(module);
    }

    /// The one module of a name such as `[jit]`.
    pub fn special(&mut self, name: &str, language: Language, build_id: Option<&str>) -> ModuleId {
        if let Some((_, id)) = self.special.iter().find(|(known, _)| known == name) {
            return *id;
        }
        let id = self.module(Module {
            id: 0,
            name: name.to_owned(),
            path: None,
            build_id: build_id.map(str::to_owned),
            language,
            runtime: None,
        });
        self.special.push((name.to_owned(), id));
        id
    }

    pub fn special_modules(&self) -> impl Iterator<Item = ModuleId> {
        self.special.iter().map(|(_, id)| *id)
    }

    pub fn move_to(&mut self, segment: &mut Segment) {
        let mut rows = std::mem::take(&mut self.rows);
        // Of the versions of one frame, only the last counts.
        let mut seen = rustc_hash::FxHashSet::default();
        rows.frames.reverse();
        rows.frames.retain(|frame| seen.insert(frame.id));
        rows.frames.reverse();
        segment.append(rows);
    }
}

//! The names and lines of a runtime's frame.

use caliper_common::runtime::NO_POSITION;
use caliper_model::Symbol;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Function {
    /// The innermost inlined call first. There are none for a frame that the runtime itself hides.
    pub symbols: Vec<Symbol>,
    pub(crate) lines: Lines,
}

/// How a frame's position gives the line of the first symbol.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Lines {
    #[default]
    InSymbol,
    /// The code has no positions, so the symbol has the line at which its function starts.
    Start,
    Position,
    /// Each line holds from its position until the next. Line 0 is none.
    Table(Vec<(u32, u32)>),
}

impl Function {
    pub(crate) fn of(symbols: Vec<Symbol>) -> Self {
        Self {
            symbols,
            lines: Lines::InSymbol,
        }
    }

    /// A function of a script. Its first line tells it from others of its name if that is not `unique`.
    pub(crate) fn symbol(function: String, file: String, line: u32, unique: bool) -> Symbol {
        Symbol {
            function,
            definition: if unique {
                file.clone()
            } else {
                format!("{file}:{line}")
            },
            file: Some(file),
            line: (line != 0).then_some(line),
        }
    }

    /// A frame that has not stored its position has the line at which its function starts.
    pub fn line(&self, position: u32) -> Option<u32> {
        let line = match &self.lines {
            Lines::Position if position != NO_POSITION => position,
            Lines::Table(table) if position != NO_POSITION => {
                let after = table.partition_point(|&(from, _)| from <= position);
                table[after.checked_sub(1)?].1
            }
            _ => self.symbols.first()?.line?,
        };
        (line != 0).then_some(line)
    }

    /// Whether [`Self::line`] can give only the function's start.
    pub fn lacks_position(&self, position: u32) -> bool {
        match self.lines {
            Lines::InSymbol => false,
            Lines::Start => true,
            Lines::Position | Lines::Table(_) => position == NO_POSITION,
        }
    }

    /// About how many bytes it holds.
    pub fn memory(&self) -> usize {
        let text = |symbol: &Symbol| {
            let file = symbol.file.as_ref().map_or(0, String::len);
            size_of::<Symbol>() + symbol.function.len() + symbol.definition.len() + file + 48
        };
        let table = match &self.lines {
            Lines::Table(table) => 8 * table.capacity(),
            _ => 0,
        };
        size_of::<Self>() + self.symbols.iter().map(text).sum::<usize>() + table
    }
}

/// Builds a [`Lines::Table`] from rising positions.
#[derive(Default)]
pub(crate) struct LineTable(Vec<(u32, u32)>);

impl LineTable {
    pub fn add(&mut self, position: u32, line: i64) {
        let line = u32::try_from(line).unwrap_or(0);
        self.0.pop_if(|last| last.0 == position);
        if self.0.last().is_none_or(|last| last.1 != line) {
            self.0.push((position, line));
        }
    }

    pub fn finish(mut self) -> Lines {
        self.0.shrink_to_fit();
        Lines::Table(self.0)
    }
}

//! A comparison, as text and as JSON.

mod figures;
mod json;
mod report;
mod text;

pub use figures::Figures;
pub use report::DiffReport;

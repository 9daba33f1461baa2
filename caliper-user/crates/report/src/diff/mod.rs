//! A comparison, as text and as JSON.

mod answer;
mod figures;
mod json;
mod report;
mod tables;
mod text;

pub use figures::Figures;
pub use report::DiffReport;

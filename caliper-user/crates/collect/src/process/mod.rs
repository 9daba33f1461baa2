//! The process table: images by ID, their address spaces, and the state of an exec. It is told of
//! events, answers with [`Change`]s, and reads `/proc` only through [`Procfs`].

mod address_space;
mod cgroups;
mod image;
mod images;
mod liveness;
mod procfs;
mod pruning;
mod shedding;
mod table;

pub use address_space::AddressSpace;
pub use cgroups::Cgroups;
pub use image::{Image, ImageRow};
pub use images::{Change, Images};
pub use procfs::{HostProcfs, NoProcfs, Procfs, Program, args_limit, read_image};
pub use table::ProcessTable;

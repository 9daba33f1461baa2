//! All that is on the screen, apart from the user's own choices.

use std::time::Duration;

use caliper_model::Run;

use crate::live::load::HostLoad;
use crate::live::messages::Log;
use crate::live::page::Page;

pub struct Scene<'a> {
    pub run: &'a Run,
    pub page: &'a Page,
    pub elapsed: Duration,
    pub limit: Option<Duration>,
    pub load: &'a HostLoad,
    pub log: &'a Log,
    /// The end of what has been written to the terminal, if its sheet is open.
    pub output: &'a [u8],
    pub has_colour: bool,
}

use caliper_sys::heap::Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

fn main() -> std::process::ExitCode {
    caliper_symbolize::run_as_helper().unwrap_or_else(caliper::cli::main)
}

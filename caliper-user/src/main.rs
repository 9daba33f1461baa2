use caliper::sys::heap::Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

fn main() -> std::process::ExitCode {
    caliper::symbolize::run_as_helper().unwrap_or_else(caliper::cli::main)
}

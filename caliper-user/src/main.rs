fn main() -> std::process::ExitCode {
    caliper::symbolize::run_as_helper().unwrap_or_else(caliper::cli::main)
}

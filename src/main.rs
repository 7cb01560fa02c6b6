#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    if std::env::args_os().nth(1).is_some_and(|first| first == openclaw::js::WORKER_ARGUMENT) {
        return openclaw::js::worker_main();
    }
    openclaw::cli::main()
}

use std::process::ExitCode;

fn main() -> ExitCode {
    match kill_switch::run(leash_cli::parse_args(2)) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            error.report(kill_switch::TOOL);
            ExitCode::FAILURE
        }
    }
}

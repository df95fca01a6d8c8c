//! The toolkit as a new user gets it: each way to install it, and the set-up guide.

mod ansible;
mod guide;
mod installing;
mod story;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use operator_leash_tests::{Machine, Run, TOOLS, binary, repository};

/// The folder of the six binaries under test.
fn binaries() -> PathBuf {
    TOOLS.map(binary)[0].parent().unwrap().to_owned()
}

/// Builds the packages as `make deb` does. A revision makes their version a later one.
fn build_packages(revision: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("packages{revision}"));
    let mut build = Command::new(repository().join("scripts/build-debs"));
    build.env("DEB_REVISION", revision).arg(binaries()).arg(&folder).run().succeeds();
    folder
}

fn packages() -> &'static Path {
    static BUILT: OnceLock<PathBuf> = OnceLock::new();
    BUILT.get_or_init(|| build_packages(""))
}

/// Copies a folder of the host's into a machine.
fn copy_in(machine: &Machine, from: &Path, to: &str) {
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let target = format!("{to}/{}", entry.file_name().display());
        if entry.path().is_dir() {
            copy_in(machine, &entry.path(), &target);
        } else {
            machine.write(&target, fs::read(entry.path()).unwrap());
        }
    }
}

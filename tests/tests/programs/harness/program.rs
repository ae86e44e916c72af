//! Builds the binaries, and runs them in the background.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::{LazyLock, Mutex},
};

use tempfile::NamedTempFile;

/// The folder of the built binaries. Cargo does not build other packages' binaries for a test, so
/// they are built here, in the test's own profile.
static BINARIES: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().to_owned();
    let profile = folder.file_name().unwrap().to_str().unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--quiet", "--workspace", "--bins", "--profile"]);
    cargo.arg(if profile == "debug" { "dev" } else { profile });
    cargo.arg("--target-dir").arg(folder.parent().unwrap());
    // Some build scripts watch the variables that Cargo set for this test, and would run again.
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&name);
        }
    }
    let built = cargo.current_dir(forebay_tests::repository("")).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    folder
});

/// Returns a command that inherits no environment, and so cannot find an AWS account.
pub fn command(binary: &str, folder: &Path) -> Command {
    let mut command = Command::new(BINARIES.join(binary));
    command.current_dir(folder).env_clear().env("AWS_EC2_METADATA_DISABLED", "true");
    command.env("HOME", folder).stdin(Stdio::null());
    command
}

/// A program that runs in the background, and is killed when this value is dropped.
pub struct Program {
    child: Mutex<Child>,
    output: NamedTempFile,
}

impl Program {
    pub fn start(command: &mut Command) -> Self {
        let output = NamedTempFile::new().unwrap();
        let end = || File::options().append(true).open(&output).unwrap();
        let child = command.stdout(end()).stderr(end()).spawn().unwrap();
        Self { child: Mutex::new(child), output }
    }

    /// Returns what the program has written to stdout and stderr so far.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.output).unwrap()).into()
    }

    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child.lock().unwrap().try_wait().unwrap()
    }

    #[track_caller]
    pub fn assert_running(&self) {
        assert_eq!(self.exit_status(), None, "the program has ended:\n{}", self.output());
    }

    /// Returns the program's peak resident memory. This works only on Linux.
    pub fn peak_megabytes(&self) -> u64 {
        let id = self.child.lock().unwrap().id();
        let status = fs::read_to_string(format!("/proc/{id}/status")).unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        peak.trim_end_matches("kB").trim().parse::<u64>().unwrap().div_ceil(1024)
    }

    /// Returns the program's user and system time. This works only on Linux.
    pub fn cpu_seconds(&self) -> f64 {
        let id = self.child.lock().unwrap().id();
        let times = fs::read_to_string(format!("/proc/{id}/schedstat")).unwrap();
        times.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9
    }

    /// Sends the signal of Ctrl-C.
    pub fn interrupt(&self) {
        let id = self.child.lock().unwrap().id();
        assert!(
            Command::new("sh").args(["-c", &format!("kill -INT {id}")]).status().unwrap().success()
        );
    }

    /// Kills the program with SIGKILL.
    pub fn kill(&mut self) {
        let child = self.child.get_mut().unwrap();
        // The program may have ended already.
        let _ = child.kill().and_then(|()| child.wait());
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        self.kill();
    }
}

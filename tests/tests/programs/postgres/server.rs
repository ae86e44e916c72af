//! A PostgreSQL server for one test, which listens only on a socket in its own folder.

use std::{fs, os::unix::fs::MetadataExt, process::Command};

use tempfile::TempDir;

pub struct Postgres(TempDir);

impl Postgres {
    pub fn start() -> Self {
        let server = Self(TempDir::new().unwrap());
        server.run("initdb", &["--username=test", "--encoding=UTF8", "--no-locale", "--no-sync"]);
        let folder = server.0.path().display();
        let options = format!(
            "-c listen_addresses= -k {folder} -c wal_level=logical -c fsync=off -c max_prepared_transactions=1"
        );
        server.run("pg_ctl", &["start", "--log=log", "--options", &options]);
        server
    }

    /// Runs a script, and returns the rows that it selects, one on each line.
    pub fn sql(&self, script: &str) -> String {
        fs::write(self.0.path().join("script.sql"), script).unwrap();
        let quiet = ["--no-psqlrc", "--quiet", "--tuples-only", "--no-align"];
        self.run("psql", &[&quiet[..], &["--set=ON_ERROR_STOP=1", "--file=script.sql"]].concat())
    }

    fn run(&self, program: &str, arguments: &[&str]) -> String {
        let output = self.command(program).args(arguments).output();
        let output = output.expect("PostgreSQL's programs must be on the PATH");
        assert!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn command(&self, program: &str) -> Command {
        let folder = self.0.path();
        // PostgreSQL does not run as root, so root takes another id in a user namespace.
        let is_root = folder.metadata().unwrap().uid() == 0;
        let mut command = Command::new(if is_root { "unshare" } else { program });
        if is_root {
            command.args(["--map-user=65534", "--map-group=65534", program]);
        }
        command.current_dir(folder).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command.env("PGDATA", folder.join("data")).env("PGHOST", folder);
        command.env("PGUSER", "test").env("PGDATABASE", "postgres");
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let _ = self.command("pg_ctl").args(["stop", "--mode=immediate"]).output();
    }
}

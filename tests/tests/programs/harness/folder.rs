//! A user's folder, the commands that they run in it, and their `forebay dev`.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    io::Write,
    ops::Deref,
    path::PathBuf,
};

use forebay_tests::Stores;
use rustix::pty;
use serde_json::Value;
use tempfile::TempDir;

use super::{
    REQUESTS, http_client,
    program::{Program, command},
    wait_for,
};

pub struct Folder {
    root: TempDir,
    /// The environment variables that the user's shell exports.
    pub exports: HashMap<String, String>,
}

/// The exit status and the output of a command that has ended.
#[derive(Debug)]
pub struct CommandResult {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl CommandResult {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{self:#?}");
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stdout.contains(text) || self.stderr.contains(text), "no {text:?}: {self:#?}");
        self
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}

impl Folder {
    pub fn new() -> Self {
        Self { root: TempDir::new().unwrap(), exports: HashMap::new() }
    }

    /// Creates the folder in memory if the machine allows that, so that the stores do not wait for
    /// a disk.
    pub fn fast() -> Self {
        let root = TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap();
        Self { root, exports: HashMap::new() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let (path, staged) = (self.path(name), self.path("staged"));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&staged, content).and_then(|()| fs::rename(staged, path)).unwrap();
    }

    pub fn save_settings(&self, text: &str) {
        self.write("config/forebay.toml", text);
    }

    fn command(&self, arguments: &str) -> std::process::Command {
        let mut forebay = command("forebay", self.root.path());
        forebay.args(arguments.split_whitespace()).envs(&self.exports);
        forebay
    }

    pub async fn forebay(&self, arguments: &str) -> CommandResult {
        self.forebay_with_input(arguments, "").await
    }

    pub async fn forebay_with_input(&self, arguments: &str, input: &str) -> CommandResult {
        self.write("input", input);
        self.forebay_reading(arguments, fs::File::open(self.path("input")).unwrap()).await
    }

    /// Runs a command whose standard input is a terminal, at which `typed` has been typed.
    pub async fn forebay_at_a_terminal(&self, arguments: &str, typed: &str) -> CommandResult {
        let keyboard = pty::openpt(pty::OpenptFlags::RDWR | pty::OpenptFlags::NOCTTY).unwrap();
        pty::grantpt(&keyboard).and_then(|()| pty::unlockpt(&keyboard)).unwrap();
        let path = pty::ptsname(&keyboard, Vec::new()).unwrap().into_string().unwrap();
        let terminal = fs::File::open(path).unwrap();
        let mut keyboard = fs::File::from(keyboard);
        keyboard.write_all(typed.as_bytes()).unwrap();
        self.forebay_reading(arguments, terminal).await
    }

    async fn forebay_reading(&self, arguments: &str, input: fs::File) -> CommandResult {
        let mut forebay = tokio::process::Command::from(self.command(arguments));
        forebay.stdin(input).kill_on_drop(true);
        let output = forebay.output().await.unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        CommandResult {
            status: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    /// Runs a command with `--json`, asserts that it succeeds, and returns its result.
    pub async fn json(&self, arguments: &str) -> Value {
        self.forebay(&format!("{arguments} --json")).await.exits(0).json()
    }

    pub fn in_background(&self, arguments: &str) -> Program {
        Program::start(&mut self.command(arguments))
    }

    /// Runs another program in this folder, and asserts that it succeeds.
    pub async fn run(&self, program: &str, arguments: &[&str]) {
        let mut command = tokio::process::Command::new(program);
        command
            .args(arguments)
            .current_dir(self.root.path())
            .env("HOME", self.root.path())
            .envs(&self.exports);
        let output =
            command.output().await.unwrap_or_else(|_| panic!("{program} must be on the PATH"));
        assert!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub async fn dev(self, flags: &str) -> Dev {
        let program = self.in_background(&format!("dev --port 0 {flags}"));
        // `dev` prints its URL after it has written `.forebay/env`.
        wait_for("forebay dev to start", async || {
            program.assert_running();
            program.output().contains("http://127.0.0.1:").then_some(())
        })
        .await;
        let lines = fs::read_to_string(self.path(".forebay/env")).unwrap();
        let pairs = lines.lines().map(|line| line["export ".len()..].split_once('=').unwrap());
        let variables: HashMap<String, String> =
            pairs.map(|(name, value)| (name.into(), value.trim_matches('\'').into())).collect();
        Dev {
            program,
            url: variables["FOREBAY_URL"].clone(),
            stores: Stores::at(variables).await,
            client: http_client(),
            folder: self,
        }
    }
}

pub struct Dev {
    program: Program,
    pub url: String,
    pub stores: Stores,
    client: reqwest::Client,
    folder: Folder,
}

impl Deref for Dev {
    type Target = Folder;

    fn deref(&self) -> &Folder {
        &self.folder
    }
}

impl Dev {
    /// Starts `forebay dev` with these settings and no schedule.
    pub async fn idle(settings: &str) -> Self {
        let folder = Folder::new();
        folder.save_settings(settings);
        folder.dev("--no-schedule").await
    }

    /// Starts `forebay dev` with these settings and a run each second.
    pub async fn running(settings: &str) -> Self {
        let folder = Folder::new();
        folder.save_settings(settings);
        folder.dev("--interval 1").await
    }

    /// Exports the stores' variables to later commands, as `source .forebay/env` does.
    pub fn export_variables(&mut self) {
        self.folder.exports.clone_from(&self.stores.variables);
    }

    pub fn output(&self) -> String {
        self.program.output()
    }

    pub async fn prints(&self, text: &str) {
        wait_for(text, async || self.output().contains(text).then_some(())).await;
    }

    /// Kills `forebay dev` with SIGKILL, and returns its folder.
    pub fn kill(mut self) -> Folder {
        self.program.kill();
        self.folder
    }

    /// Posts readings, and returns the request's id.
    pub async fn post(&self, body: String) -> String {
        let reply = self.client.post(format!("{}{REQUESTS}", self.url)).body(body).send().await;
        let answer: Value = reply.unwrap().json().await.unwrap();
        answer["requestId"].as_str().unwrap_or_else(|| panic!("refused: {answer}")).into()
    }

    pub async fn receipt(&self, id: &str) -> Value {
        let reply = self.client.get(format!("{}{REQUESTS}/{id}", self.url)).send().await;
        reply.unwrap().json().await.unwrap()
    }

    pub async fn wait_for_status(&self, id: &str, status: &str) -> Value {
        wait_for(status, async || Some(self.receipt(id).await).filter(|it| it["status"] == status))
            .await
    }

    /// Gives the dataset `quiet` a last request that is two hours old.
    pub async fn make_overdue(&self) {
        let then = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(2);
        self.stores.drop_file("quiet/default/a.json", r#"{"id":"a"}"#, then).await;
        self.json("process --dataset quiet").await;
    }

    pub async fn item_count(&self) -> usize {
        self.stores.count(&self.stores.variables["FOREBAY_TABLE"]).await
    }

    /// Returns every object's key and every item of both tables, so that a test can check that
    /// nothing has changed.
    pub async fn stored_state(&self) -> Vec<String> {
        let mut all = self.stores.keys("").await;
        for table in ["FOREBAY_TABLE", "FOREBAY_STATE_TABLE"] {
            let items = self.stores.scan(&self.stores.variables[table]).await;
            all.extend(items.iter().map(|item| format!("{:?}", BTreeMap::from_iter(item))));
        }
        all
    }
}

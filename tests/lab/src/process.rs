//! Child processes that end with the test that started them.

use std::ffi::OsStr;
use std::fs::File;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Mutex;

pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};
use tempfile::TempDir;

use crate::wait;

/// Nothing listens on the discard port, so a client that is pointed here fails at once.
const NOWHERE: &str = "http://127.0.0.1:9";

/// Dummy keys and loopback endpoints, so that no client looks for a real cloud or its metadata address.
pub const SAFE_ENVIRONMENT: [(&str, &str); 10] = [
    ("AWS_EC2_METADATA_DISABLED", "true"),
    ("AWS_ACCESS_KEY_ID", "test"),
    ("AWS_SECRET_ACCESS_KEY", "test"),
    ("AWS_ENDPOINT_URL", NOWHERE),
    ("AWS_CONFIG_FILE", "/dev/null"),
    ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
    ("IDENTITY_ENDPOINT", NOWHERE),
    ("IDENTITY_HEADER", "test"),
    ("AZURE_AUTHORITY_HOST", "https://127.0.0.1:9"),
    ("NO_PROXY", "*"),
];

/// A command that inherits only `PATH`, `HOME` and `TMPDIR`, in the safe environment.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    let inherited = ["PATH", "HOME", "TMPDIR"].map(|name| Some((name, std::env::var_os(name)?)));
    command
        .env_clear()
        .envs(inherited.into_iter().flatten())
        .envs(SAFE_ENVIRONMENT)
        .stdin(Stdio::null());
    command
}

/// What a finished command printed.
#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Its standard output, after checking that it succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout
    }
}

/// Runs a command to its end, without blocking the simulators that share the runtime.
pub async fn run(mut command: Command) -> Output {
    let program = command.get_program().to_owned();
    let output =
        tokio::task::spawn_blocking(move || command.output()).await.expect("wait for the command");
    let output = output.unwrap_or_else(|error| {
        panic!("cannot run {program:?} ({error}); scripts/test installs it")
    });
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Output {
        code: output.status.code(),
        stdout: text(&output.stdout),
        stderr: text(&output.stderr),
    }
}

/// A loopback port for a program that cannot bind port 0. It is below the ephemeral range, and
/// a lock file keeps every other test process from choosing it.
pub fn free_port() -> u16 {
    static HELD: Mutex<Vec<File>> = Mutex::new(Vec::new());
    let folder = std::env::temp_dir()
        .join(format!("queuewatch-ports-{}", rustix::process::getuid().as_raw()));
    std::fs::create_dir_all(&folder).expect("make the folder of port locks");
    loop {
        let port = fastrand::u16(20_000..22_000);
        let lock = File::create(folder.join(port.to_string())).expect("make a port lock");
        if lock.try_lock().is_ok() && TcpListener::bind(("127.0.0.1", port)).is_ok() {
            HELD.lock().expect("the port locks").push(lock);
            return port;
        }
    }
}

pub fn scratch() -> TempDir {
    tempfile::Builder::new().prefix("queuewatch-").tempdir().expect("make a scratch folder")
}

/// A running program with its scratch folder. Dropping it ends the one and removes the other.
pub struct Server {
    child: Child,
    folder: TempDir,
    /// What ends it when it is dropped.
    pub stop_signal: Signal,
}

impl Server {
    /// Starts the command with both its outputs going to a log in `folder`.
    pub fn spawn(mut command: Command, folder: TempDir) -> Self {
        let log = File::create(log_path(folder.path())).expect("make a log file");
        command.stdout(log.try_clone().expect("share the log file")).stderr(log);
        let child = command.spawn().unwrap_or_else(|error| {
            panic!("cannot start {:?} ({error}); scripts/test installs it", command.get_program())
        });
        Self { child, folder, stop_signal: Signal::KILL }
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(log_path(self.folder())).unwrap_or_default())
            .into_owned()
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&mut self, signal: Signal) {
        if self.exit_status().is_none() {
            kill_process(Pid::from_child(&self.child), signal).expect("signal our own child");
        }
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("ask after our own child")
    }

    pub async fn wait_for_exit(&mut self) -> ExitStatus {
        wait::until("the process to end", async || self.exit_status().ok_or_else(|| self.log()))
            .await
    }

    /// Waits for `probe` to succeed, and fails with the log if the program ends first.
    pub async fn ready<T>(&mut self, mut probe: impl AsyncFnMut(&Self) -> Result<T, String>) -> T {
        wait::until("a server to start", async || {
            assert!(self.exit_status().is_none(), "the server ended:\n{}", self.log());
            probe(self).await.map_err(|state| format!("{state}\n{}", self.log()))
        })
        .await
    }

    /// What the process has used so far, from Linux's `/proc`.
    pub fn usage(&self) -> Usage {
        let read = |file: &str| {
            std::fs::read_to_string(format!("/proc/{}/{file}", self.id())).expect("read /proc")
        };
        let status = read("status");
        let mebibytes = |key: &str| {
            let line =
                status.lines().find_map(|line| line.strip_prefix(key)).expect("a memory figure");
            line.trim().trim_end_matches(" kB").parse::<f64>().expect("a number") / 1024.0
        };
        let stat = read("stat");
        let after_name = stat.rsplit_once(") ").expect("a process name").1;
        // User and system time are the 12th and 13th fields after the name.
        let ticks: f64 = after_name
            .split(' ')
            .skip(11)
            .take(2)
            .map(|field| field.parse::<f64>().expect("ticks"))
            .sum();
        Usage {
            cpu_seconds: ticks / rustix::param::clock_ticks_per_second() as f64,
            peak_mib: mebibytes("VmHWM:"),
            resident_mib: mebibytes("VmRSS:"),
            anonymous_mib: mebibytes("RssAnon:"),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub cpu_seconds: f64,
    pub peak_mib: f64,
    pub resident_mib: f64,
    pub anonymous_mib: f64,
}

impl Drop for Server {
    fn drop(&mut self) {
        self.signal(self.stop_signal);
        self.child.wait().ok();
    }
}

fn log_path(folder: &Path) -> PathBuf {
    folder.join("output.log")
}

//! Downloads debug files in the background, from the servers in `DEBUGINFOD_URLS`.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use caliper_base::text::hex;
use caliper_binary::Binary;
use caliper_sys::user::{as_invoker, sudo_invoker};
use crossbeam_channel::{Receiver, Select, Sender};
use reqwest::StatusCode;
use reqwest::blocking::Client;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use rustc_hash::FxHashSet;

use super::debug_file::DebugFile;
use super::warnings::{Warning, Warnings};

const DEBUG_FILE: &str = "debuginfo";
const PROGRAM: &str = "executable";
const THREADS: usize = 3;
const LONGEST_QUEUE: usize = 1024;
const MOST_REMEMBERED: usize = 1 << 12;
/// Past this size, the files that were downloaded first leave Caliper's own cache.
const CACHE_SIZE: u64 = 4 << 30;
/// How long a server that could not be reached is left alone.
const BACKOFF: Duration = Duration::from_secs(60);
/// A server may take minutes to unpack a file, but not to answer a call.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

type BuildId = Vec<u8>;

/// A server has said neither yes nor no.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Unanswered(String);

pub(super) enum Fetch {
    Ready(Box<DebugFile>),
    Pending,
    Absent,
}

/// The variables are those of elfutils' client, and so is the layout of the cache.
struct Settings {
    servers: Vec<String>,
    cache: PathBuf,
    /// What is asked for: `debuginfo` or `executable`.
    kind: &'static str,
    /// Other programs may use a cache that the user named, so only Caliper's own is pruned.
    owns_cache: bool,
    /// For a server to stay silent.
    silence: Duration,
    /// For one download, and for the wait at the end of the run.
    download_time: Duration,
    /// How often a download that fails on the way is begun again.
    retries: u64,
    headers: HeaderMap,
    most_bytes: u64,
    /// Reading the system's certificates takes time, so it waits for the first download.
    client: OnceLock<reqwest::Result<Client>>,
}

pub(super) struct Debuginfod {
    settings: Arc<Settings>,
    requests: Sender<BuildId>,
    /// Whether a server had the file.
    results: Receiver<(BuildId, Result<bool>)>,
    pending: FxHashSet<BuildId>,
    asked: FxHashSet<BuildId>,
}

impl Debuginfod {
    /// `None` unless `DEBUGINFOD_URLS` names a server.
    pub fn from_environment() -> Option<Self> {
        let settings = Arc::new(Settings::from_environment(DEBUG_FILE)?);
        let (requests, queue) = crossbeam_channel::bounded::<BuildId>(LONGEST_QUEUE);
        let (report, results) = crossbeam_channel::unbounded();
        for _ in 0..THREADS {
            let settings = Arc::clone(&settings);
            let queue = queue.clone();
            let report = report.clone();
            let work = move || {
                let mut failures = vec![None; settings.servers.len()];
                for id in queue {
                    let result = settings.download(&id, &mut failures);
                    let _ = report.send((id, result));
                }
            };
            caliper_base::threads::spawn("caliper-fetch", work).ok()?;
        }
        Some(Self {
            settings,
            requests,
            results,
            pending: FxHashSet::default(),
            asked: FxHashSet::default(),
        })
    }

    /// The file if the cache has it. Otherwise asks for it, once in a run.
    pub fn fetch(&mut self, id: &[u8], warnings: &mut Warnings) -> Fetch {
        if self.pending.contains(id) {
            return Fetch::Pending;
        }
        let path = self.settings.path_of(id);
        if let Some(binary) = open_matching(&path, id) {
            return Fetch::Ready(Box::new(DebugFile { binary, path }));
        }
        if self.asked.len() >= MOST_REMEMBERED {
            self.asked.clear();
        }
        if !self.asked.insert(id.to_vec()) {
            return Fetch::Absent;
        }
        if self.requests.try_send(id.to_vec()).is_err() {
            warnings.add(Warning::Debuginfod, "too many downloads were waiting");
            self.asked.remove(id);
            return Fetch::Absent;
        }
        self.pending.insert(id.to_vec());
        Fetch::Pending
    }

    /// The requests that have ended, and whether each brought a file. One that failed has no answer,
    /// and may be made again.
    pub fn finished(&mut self, warnings: &mut Warnings) -> Vec<(BuildId, Option<bool>)> {
        let ended = self.results.try_iter().map(|(id, result)| {
            self.pending.remove(&id);
            if let Err(error) = &result {
                warnings.add(Warning::Debuginfod, format_args!("{error:#}"));
            }
            let answer =
                result.map_or_else(|error| (!error.is::<Unanswered>()).then_some(false), Some);
            if answer.is_none() {
                self.asked.remove(&id);
            }
            (id, answer)
        });
        ended.collect()
    }

    /// Waits for a request to end. False once the time since `started` is up.
    pub fn wait(&self, started: Instant) -> bool {
        let mut select = Select::new();
        select.recv(&self.results);
        let left = self.settings.download_time.checked_sub(started.elapsed());
        left.is_some_and(|left| select.ready_timeout(left).is_ok())
    }
}

/// Downloads the programs and libraries of a recording, each while its caller waits.
pub struct Downloader {
    settings: Option<Settings>,
    failures: Vec<Option<(Instant, String)>>,
}

impl Downloader {
    pub fn from_environment() -> Self {
        let settings = Settings::from_environment(PROGRAM);
        let failures = vec![None; settings.as_ref().map_or(0, |of| of.servers.len())];
        Self { settings, failures }
    }

    /// Its place in the cache. `None` if no server has it, or none is named.
    pub fn program(&mut self, id: &[u8]) -> Result<Option<PathBuf>> {
        let Some(settings) = self.settings.as_ref().filter(|_| !id.is_empty()) else {
            return Ok(None);
        };
        let path = std::path::absolute(settings.path_of(id))?;
        let is_there =
            open_matching(&path, id).is_some() || settings.download(id, &mut self.failures)?;
        Ok(is_there.then_some(path))
    }
}

fn open_matching(path: &Path, id: &[u8]) -> Option<Binary> {
    let handle = as_invoker(|| {
        File::options()
            .read(true)
            .custom_flags(libc::O_PATH)
            .open(path)
    });
    let binary = Binary::open(handle.ok()?.into()).ok()?;
    is_whole_build(&binary, id).then_some(binary)
}

fn is_whole_build(binary: &Binary, id: &[u8]) -> bool {
    binary.build_id() == Some(id) && binary.damage().is_none()
}

/// `NAME: VALUE` on each line, such as the key to a private server.
fn read_headers(path: &Path) -> HeaderMap {
    let read = as_invoker(|| io::read_to_string(File::open(path)?.take(1 << 16)));
    let unusable = |why: &dyn std::fmt::Display| {
        log::warn!(
            "cannot use all of DEBUGINFOD_HEADERS_FILE, {}: {why}",
            path.display()
        );
    };
    let text = read
        .inspect_err(|error| unusable(error))
        .unwrap_or_default();
    let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines());
    let parse = |line: &str| -> Option<(HeaderName, HeaderValue)> {
        let (name, value) = line.split_once(':')?;
        Some((name.trim().parse().ok()?, value.trim().parse().ok()?))
    };
    let headers = lines
        .filter(|(_, line)| !line.trim().is_empty())
        .filter_map(|(number, line)| {
            parse(line).or_else(|| {
                unusable(&format_args!("line {number} is not NAME: VALUE"));
                None
            })
        });
    headers.collect()
}

impl Settings {
    fn from_environment(kind: &'static str) -> Option<Self> {
        let urls = std::env::var("DEBUGINFOD_URLS").ok()?;
        // The list may also hold `ima:` policies.
        let servers = urls
            .split_whitespace()
            .filter(|url| !url.starts_with("ima:"));
        let servers: Vec<_> = servers
            .map(|url| url.trim_end_matches('/').to_owned())
            .collect();
        let path = |name| {
            std::env::var_os(name)
                .filter(|path| !path.is_empty())
                .map(PathBuf::from)
        };
        let number = |name| std::env::var(name).ok()?.trim().parse::<i64>().ok();
        // Zero or less is no limit.
        let limit = |name, default| match number(name) {
            Some(..=0) => u64::MAX,
            given => given.map_or(default, i64::cast_unsigned),
        };
        let seconds = |name, default| Duration::from_secs(limit(name, default).min(86_400));

        let named = path("DEBUGINFOD_CACHE_PATH");
        let home = sudo_invoker().map_or_else(std::env::home_dir, |invoker| invoker.home.clone());
        let caches = path("XDG_CACHE_HOME")
            .or_else(|| Some(home?.join(".cache")))
            .unwrap_or_else(|| "/var/cache".into());
        (!servers.is_empty()).then(|| Self {
            servers,
            kind,
            owns_cache: named.is_none(),
            cache: named.unwrap_or_else(|| caches.join("caliper/debuginfod")),
            silence: seconds("DEBUGINFOD_TIMEOUT", 90),
            download_time: seconds("DEBUGINFOD_MAXTIME", 300),
            retries: number("DEBUGINFOD_RETRY_LIMIT").map_or(2, |limit| limit.clamp(0, 100) as u64),
            headers: path("DEBUGINFOD_HEADERS_FILE")
                .as_deref()
                .map(read_headers)
                .unwrap_or_default(),
            most_bytes: limit("DEBUGINFOD_MAXSIZE", 1 << 30),
            client: OnceLock::new(),
        })
    }

    fn path_of(&self, id: &[u8]) -> PathBuf {
        self.cache.join(hex(id)).join(self.kind)
    }

    /// Tries each server in turn. A failure counts only if no other server has the file.
    fn download(&self, id: &[u8], failures: &mut [Option<(Instant, String)>]) -> Result<bool> {
        let mut outcome = Ok(false);
        for (server, failed) in self.servers.iter().zip(failures) {
            // A URL may hold a password, and the note is stored.
            let host = server.rsplit('@').next().unwrap_or(server);
            let unanswered = |why: &str| Err(Unanswered(format!("{host} ({why})")).into());
            if let Some((_, why)) = failed.as_ref().filter(|(at, _)| at.elapsed() < BACKOFF) {
                outcome = unanswered(why);
                continue;
            }
            for _ in 0..=self.retries {
                let error = match self.download_from(server, id) {
                    Ok(true) => return Ok(true),
                    Ok(false) => break,
                    Err(error) => error,
                };
                let (why, request) = (
                    error.root_cause().to_string(),
                    error.downcast_ref::<reqwest::Error>(),
                );
                if request.is_none() && !error.is::<Unanswered>() && !error.is::<io::Error>() {
                    outcome = Err(anyhow::anyhow!("{host} ({why})"));
                    break;
                }
                outcome = unanswered(&why);
                let is_silent = |cause: &io::Error| cause.kind() == io::ErrorKind::TimedOut;
                if request.is_some_and(|cause| cause.is_timeout() || cause.is_connect())
                    || error.downcast_ref().is_some_and(is_silent)
                {
                    *failed = Some((Instant::now(), why));
                    break;
                }
            }
        }
        outcome
    }

    fn download_from(&self, server: &str, id: &[u8]) -> Result<bool> {
        let client = self.client.get_or_init(|| {
            let builder = Client::builder().default_headers(self.headers.clone());
            builder
                .connect_timeout(CONNECT_TIMEOUT)
                .timeout(self.silence)
                .build()
        });
        let client = client.as_ref().ok().context("cannot set up a client")?;
        let started = Instant::now();
        let request = client.get(format!("{server}/buildid/{}/{}", hex(id), self.kind));
        let request = request.header("X-DEBUGINFOD-MAXSIZE", self.most_bytes.min(i64::MAX as u64));
        let mut response = request.send().map_err(reqwest::Error::without_url)?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(false);
        }
        let status = response.status();
        ensure!(
            !status.is_server_error(),
            Unanswered(format!("it answered {status}"))
        );
        ensure!(status.is_success(), "it answered {status}");
        let too_large = || format!("a file is larger than {} bytes", self.most_bytes);
        ensure!(
            response.content_length().unwrap_or(0) <= self.most_bytes,
            too_large()
        );

        // With no name until it is whole, so that an exit leaves nothing behind.
        let in_cache =
            |error: io::Error| anyhow::anyhow!("cannot write to {}: {error}", self.cache.display());
        let create =
            || fs::create_dir_all(&self.cache).and_then(|()| tempfile::tempfile_in(&self.cache));
        let mut file = as_invoker(create).map_err(in_cache)?;
        let mut size = 0;
        let mut buffer = vec![0; 256 << 10];
        while let count @ 1.. = response.read(&mut buffer)? {
            size += count as u64;
            ensure!(size <= self.most_bytes, too_large());
            ensure!(
                started.elapsed() < self.download_time,
                "a download took too long"
            );
            io::Write::write_all(&mut file, &buffer[..count]).map_err(in_cache)?;
        }
        let binary = Binary::open(file.try_clone()?.into()).ok();
        let whole = binary.is_some_and(|binary| is_whole_build(&binary, id));
        ensure!(whole, "it sent a file that is damaged or of another build");
        as_invoker(|| self.keep(file, id)).map_err(in_cache)?;
        Ok(true)
    }

    fn keep(&self, mut file: File, id: &[u8]) -> io::Result<()> {
        if self.owns_cache {
            self.prune()?;
        }
        let folder = self.cache.join(hex(id));
        fs::create_dir_all(&folder)?;
        let mut named = tempfile::NamedTempFile::new_in(folder)?;
        io::Seek::rewind(&mut file)?;
        io::copy(&mut file, named.as_file_mut())?;
        named.persist(self.path_of(id))?;
        Ok(())
    }

    fn prune(&self) -> io::Result<()> {
        let files = fs::read_dir(&self.cache)?.flatten().filter_map(|folder| {
            let files =
                [DEBUG_FILE, PROGRAM].map(|kind| fs::metadata(folder.path().join(kind)).ok());
            let files = files.iter().flatten();
            let modified = files
                .clone()
                .filter_map(|file| file.modified().ok())
                .max()?;
            Some((modified, files.map(fs::Metadata::len).sum(), folder.path()))
        });
        let mut files: Vec<(SystemTime, u64, PathBuf)> = files.collect();
        files.sort_unstable();
        let mut size = 0;
        for (_, length, folder) in files.into_iter().rev() {
            size += length;
            if size > CACHE_SIZE {
                // Another thread may have got there first.
                let _ = fs::remove_dir_all(folder);
            }
        }
        Ok(())
    }
}

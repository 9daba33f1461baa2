//! A real S3 server on loopback: SeaweedFS.

use std::ffi::OsString;
use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;

use futures::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::{ObjectStore, ObjectStoreExt};

use super::files;
use crate::support::{Guard, Scratch, holds_in_time, tools};

pub const BUCKET: &str = "profiles";
pub const KEY: &str = "tester";
pub const SECRET: &str = "not-a-secret";

const PORTS: [&str; 8] = [
    "s3.port",
    "s3.port.grpc",
    "master.port",
    "master.port.grpc",
    "volume.port",
    "volume.port.grpc",
    "filer.port",
    "filer.port.grpc",
];

pub struct Server {
    pub process: Option<Guard>,
    scratch: Scratch,
    ports: Vec<u16>,
}

pub fn program() -> PathBuf {
    tools().join("seaweedfs/bin/weed")
}

impl Server {
    /// It has its address, and is down.
    pub fn new() -> Self {
        // Below those that the kernel hands out, so that no other test takes one meanwhile.
        let ports = (rand::random_range(12_000..30_000)..)
            .filter(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok());
        Self {
            process: None,
            scratch: Scratch::new(),
            ports: ports.take(PORTS.len()).collect(),
        }
    }

    /// Returns once it stores objects.
    pub fn start(&mut self) {
        let identity = serde_json::json!({ "identities": [{
            "name": KEY,
            "credentials": [{ "accessKey": KEY, "secretKey": SECRET }],
            "actions": ["Admin", "Read", "Write", "List"],
        }] });
        self.scratch.write("s3.json", identity.to_string());
        let options = "server -dir=. -ip=127.0.0.1 -master.telemetry=false -master.peers=none \
            -master.volumeSizeLimitMB=64 -volume.max=40 -filer.localSocket=filer.sock \
            -s3 -s3.config=s3.json -s3.port.iceberg=0 -s3.localSocket=s3.sock";
        let ports = PORTS.iter().zip(&self.ports);
        let mut command = self.scratch.program(program());
        command.args(options.split_whitespace());
        let process =
            Guard::spawn(command.args(ports.map(|(name, port)| format!("-{name}={port}"))));
        let is_up = holds_in_time(|| {
            assert!(process.is_running(), "{}", process.stderr());
            TcpStream::connect(("127.0.0.1", self.ports[0])).is_ok()
                && self.with_client(async |client| {
                    client
                        .put(&"ready".into(), vec![0; 1 << 16].into())
                        .await
                        .is_ok()
                })
        });
        assert!(is_up, "{}", process.stderr());
        self.process = Some(process);
    }

    fn endpoint(&self) -> String {
        format!("http://127.0.0.1:{}", self.ports[0])
    }

    /// Has a command use this server, and nothing of the developer's. It gets no keys.
    pub fn aim<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        for (name, _) in std::env::vars_os() {
            let lower = name.to_string_lossy().to_lowercase();
            if lower.starts_with("aws_")
                || lower.starts_with("caliper_s3")
                || lower.ends_with("_proxy")
            {
                command.env_remove(name);
            }
        }
        // Were a client to ask a metadata service after all, it would ask ours.
        for name in [
            "AWS_ENDPOINT_URL",
            "AWS_METADATA_ENDPOINT",
            "AWS_EC2_METADATA_SERVICE_ENDPOINT",
        ] {
            command.env(name, self.endpoint());
        }
        command.envs([
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("AWS_REGION", "us-east-1"),
        ])
    }

    /// The same with the keys.
    pub fn authorize<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        self.aim(command).envs([
            ("AWS_ACCESS_KEY_ID", KEY),
            ("AWS_SECRET_ACCESS_KEY", SECRET),
        ])
    }

    pub fn caliper(&self, scratch: &Scratch, words: Vec<OsString>) -> crate::support::Output {
        crate::support::run(self.authorize(&mut scratch.command(words)))
    }

    fn with_client<T>(&self, work: impl AsyncFnOnce(AmazonS3) -> T) -> T {
        let client = AmazonS3Builder::new()
            .with_endpoint(self.endpoint())
            .with_allow_http(true)
            .with_bucket_name(BUCKET)
            .with_access_key_id(KEY)
            .with_secret_access_key(SECRET);
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_all().build().unwrap();
        runtime.block_on(work(client.build().unwrap()))
    }

    pub fn upload(&self, folder: &Path, prefix: &str) {
        self.with_client(async |client| {
            for path in files(folder).into_keys() {
                let key = format!("{prefix}/{}", path.strip_prefix(folder).unwrap().display());
                let bytes = fs::read(path).unwrap();
                client.put(&key.into(), bytes.into()).await.unwrap();
            }
        });
    }

    /// Copies all objects under a prefix to the same paths under a folder.
    pub fn download(&self, prefix: &str, scratch: &Scratch) {
        self.with_client(async |client| {
            let objects: Vec<_> = client
                .list(Some(&prefix.into()))
                .try_collect()
                .await
                .unwrap();
            for object in objects {
                let bytes = client.get(&object.location).await.unwrap().bytes().await;
                scratch.write(object.location.as_ref(), bytes.unwrap());
            }
        });
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process = None;
        // No option moves these.
        for (name, port) in PORTS.iter().zip(&self.ports) {
            let _ = fs::remove_file(format!(
                "/tmp/seaweedfs-{}-{port}.sock",
                name.replace(".port.", "-")
            ));
        }
    }
}

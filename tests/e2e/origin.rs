//! A web server on loopback for charts and bases. It serves a folder's files, and its repositories through git's own backend.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use tempfile::TempDir;

use crate::fixture::*;

pub struct Origin {
    pub url: String,
    pub folder: TempDir,
    pub requests: Arc<Mutex<Vec<String>>>,
}

impl Origin {
    pub fn start() -> Self {
        let (listener, folder) = (TcpListener::bind("127.0.0.1:0").unwrap(), TempDir::new().unwrap());
        let origin = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            folder,
            requests: Arc::default(),
        };
        let (root, requests) = (origin.folder.path().to_owned(), origin.requests.clone());
        std::thread::spawn(move || {
            listener.incoming().flatten().for_each(|stream| drop(serve(stream, &root, &requests)))
        });
        origin
    }

    /// Packs a chart into the repository at `/charts`.
    pub fn add_chart(&self, files: &[(&str, &str)]) {
        let chart = crate::charts::folder(files);
        std::fs::create_dir_all(self.folder.path().join("charts")).unwrap();
        self.helm(&format!("package --destination charts {}", chart.path().display()));
        self.helm("repo index charts");
    }

    pub fn helm(&self, arguments: &str) {
        let mut helm = command("helm").unwrap();
        helm.current_dir(self.folder.path())
            .env("HOME", self.folder.path())
            .args(arguments.split_whitespace());
        run(&mut helm, "").unwrap().ok().unwrap();
    }

    /// Commits these files to the repository at `/repo.git` under a tag, and returns the commit.
    pub fn commit(&self, tag: &str, files: &[(&str, &str)]) -> String {
        let repository = self.folder.path().join("repo.git");
        write_files(&repository, files);
        let steps = ["init", "add .", "commit -m change", &format!("tag {tag}"), "rev-parse HEAD"];
        steps.map(|step| git(&repository, step))[4].clone()
    }
}

/// The arguments are split at spaces.
#[track_caller]
pub fn git(folder: &Path, arguments: &str) -> String {
    let mut git = Command::new("git");
    git.env_clear().env("PATH", search_path().unwrap()).current_dir(folder);
    git.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]).args(arguments.split(' '));
    run(&mut git, "").unwrap().ok().unwrap().trim().into()
}

fn serve(mut stream: TcpStream, root: &Path, requests: &Mutex<Vec<String>>) -> std::io::Result<()> {
    let mut reader = BufReader::new(stream.try_clone()?);
    let head: Vec<_> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| {
        head.iter()
            .find_map(|line| line.to_lowercase().strip_prefix(name).map(|value| value.trim().to_owned()))
    };
    let start: Vec<_> = head.iter().take(1).flat_map(|line| line.split(' ')).collect();
    let [method, target, _] = start[..] else { return Ok(()) };
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    requests
        .lock()
        .unwrap()
        .push(format!("{path}{}", header("authorization:").map_or("", |_| " with a login")));
    if path.contains(".git/") {
        let mut body = vec![0; header("content-length:").map_or(0, |length| length.parse().unwrap())];
        reader.read_exact(&mut body)?;
        let mut backend = Command::new("git")
            .arg("http-backend")
            .env("GIT_PROJECT_ROOT", root)
            .envs([
                ("GIT_HTTP_EXPORT_ALL", "1"),
                ("REQUEST_METHOD", method),
                ("PATH_INFO", path),
                ("QUERY_STRING", query),
            ])
            .envs(
                [("CONTENT_TYPE", "content-type:"), ("GIT_PROTOCOL", "git-protocol:")]
                    .map(|(name, key)| (name, header(key).unwrap_or_default())),
            )
            .env("REMOTE_USER", "test")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        backend.stdin.take().unwrap().write_all(&body)?;
        return stream.write_all(&[b"HTTP/1.0 200 OK\r\n", &backend.wait_with_output()?.stdout[..]].concat());
    }
    match std::fs::read(root.join(path.trim_start_matches('/'))) {
        Ok(bytes) => stream.write_all(&[b"HTTP/1.0 200 OK\r\n\r\n", &bytes[..]].concat()),
        Err(_) => stream.write_all(b"HTTP/1.0 404 Not Found\r\n\r\n"),
    }
}

//! What the server refuses.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;

use super::{Gui, encoded, record_split};
use crate::support::{Build, Scratch, args, binary, run, wait_until};

const READING: &str = "info databases profile report advice flame table timeline source diff \
    diff/flame export choices processes run no-such-route";
const ACTING: &str = "query merge check run run/stop run/kill";

#[test]
fn every_route_wants_the_token() {
    let scratch = Scratch::new();
    let gui = Gui::start(&scratch, args![]);
    let [host, right] = gui.headers();
    let bearer = |token: &str| format!("Authorization: Bearer {token}");
    let wrong = [
        "Accept: */*".to_owned(),
        bearer(""),
        bearer(&gui.token[1..]),
        bearer(&format!("{}0", gui.token)),
        bearer(&Gui::start(&scratch, args![]).token),
        format!("Cookie: token={}", gui.token),
    ];
    let lines = [("GET", READING), ("POST", ACTING)].map(|(method, routes)| {
        let token = &gui.token;
        (routes.split(' ')).map(move |route| format!("{method} /api/v1/{route}?token={token}"))
    });
    for line in lines.into_iter().flatten() {
        for header in &wrong {
            let answer = gui.send(&line, &[host.clone(), header.clone()], "{}");
            answer.is_refused(401, "the token is missing or wrong");
        }
        let answer = gui.send(&line, &[host.clone(), right.clone()], "{}");
        assert_ne!(answer.status, 401, "{line}");
    }
    let page = gui.send("GET /", &[host], "");
    assert!(page.status == 200 && !page.body.contains(&gui.token));
    assert!(
        page.head
            .contains("content-security-policy: default-src 'none'; script-src 'self';")
    );
}

#[test]
fn a_foreign_host_or_origin_is_refused_even_with_the_token() {
    let scratch = Scratch::new();
    let gui = Gui::start(&scratch, args!["--allow-host", "tunnel.example"]);
    let ask = |line: &str, more: &[&str]| {
        let more = more
            .iter()
            .map(|header| header.replace("OWN", &gui.address));
        let headers: Vec<_> = more.chain([gui.headers()[1].clone()]).collect();
        gui.send(line, &headers, "{}")
    };
    for line in ["GET /", "GET /api/v1/databases", "POST /api/v1/run/stop"] {
        for hosts in [
            &["Host: other.example"][..],
            &["Host: 127.0.0.1.other.example"],
            &["Host: other.example@127.0.0.1"],
            &["Host: OWN", "Host: other.example"],
            &[],
        ] {
            ask(line, hosts).is_refused(403, "another host");
        }
        for origin in [
            "http://other.example",
            "null",
            "http://127.0.0.1:1",
            "https://OWN",
        ] {
            let origin = format!("Origin: {origin}");
            ask(line, &["Host: OWN", &origin]).is_refused(403, "another site's page");
        }
    }
    for host in ["OWN", "localhost:9000", "tunnel.example:9000"] {
        let headers = [format!("Host: {host}"), format!("Origin: http://{host}")];
        ask("GET /api/v1/databases", &[&headers[0], &headers[1]]).json();
    }
}

#[test]
fn no_path_leaves_the_served_databases() {
    let scratch = Scratch::new();
    record_split(&scratch, "served", 1);
    scratch.ok(args!["merge", "served", "-d", "private"]);
    let private = scratch.join("private");
    symlink(&private, scratch.join(".caliper_databases/link")).unwrap();
    let gui = Gui::start(&scratch, args![]);
    let listed = gui.get("databases").json();
    assert!(
        listed[0]["name"] == "served" && listed[1].is_null(),
        "{listed}"
    );

    let absolute = private.to_str().unwrap();
    for name in [
        "private",
        "../private",
        "served/../../private",
        absolute,
        "link",
        "s3://b/p",
    ] {
        for route in [
            "profile?db=",
            "export?format=csv&db=",
            "diff?db=served&base=",
        ] {
            let answer = gui.get(&format!("{route}{}", encoded(name)));
            answer.is_refused(404, "no database called");
        }
        let merge = json!({"databases": [name], "name": "sum"});
        gui.post("merge", merge)
            .is_refused(404, "no database called");
    }
    for name in ["../out", "/tmp/out", ".hidden", "link", "latest"] {
        let merge = json!({"databases": ["served"], "name": name});
        gui.post("merge", merge).is_refused(400, name);
        let form = json!({"target": {"program": "true"}, "database": name});
        gui.post("run", form).is_refused(400, name);
    }
    let form = json!({"target": {"program": "true"}, "options": {"output-file": ["out"]}});
    gui.post("run", form).is_refused(400, "not an option here");
    let form = json!({"target": {"program": "true"}, "measurement": "./own.toml"});
    gui.post("run", form)
        .is_refused(400, "there is no measurement");
    assert!(
        gui.get("export?db=served&format=csv&output-file=out")
            .body
            .starts_with("time,")
    );
    assert!(!scratch.join("out").exists());
    for path in [
        "/gui/web/../mod.rs",
        "/../private/manifest.json",
        "/private/manifest.json",
    ] {
        let answer = gui.send(&format!("GET {path}"), &gui.headers(), "");
        answer.is_refused(404, "no such route");
    }
}

#[test]
fn no_sql_reads_a_file() {
    let scratch = Scratch::new();
    record_split(&scratch, "served", 1);
    let secret = scratch.write("secret.csv", "word\nswordfish\n");
    let gui = Gui::start(&scratch, args![]);
    let ask = |sql: &str| gui.post("query?db=served", json!({ "sql": sql }));
    let count = ask("SELECT COUNT(*) AS n FROM samples").json();
    assert_eq!(count["rows"][0]["n"], scratch.table("samples").len());

    for function in [
        "read_csv",
        "READ_CSV",
        "read_parquet",
        "read_json",
        "read_ipc",
    ] {
        let file = format!("{function}('{}')", secret.display());
        let condition = format!("process IN (SELECT word FROM {file})");
        let answers = [
            ask(&format!("SELECT * FROM {file}")),
            ask(&format!("WITH a AS (SELECT * FROM {file}) SELECT * FROM a")),
            ask(&format!(
                "SELECT process FROM samples UNION SELECT word FROM {file}"
            )),
            ask(&format!("SELECT * FROM samples WHERE {condition}")),
            ask(&format!("CREATE TABLE a AS SELECT * FROM {file}")),
            gui.get(&format!("profile?db=served&where={}", encoded(&condition))),
        ];
        for answer in answers {
            assert!(
                answer.status == 400 && !answer.body.contains("swordfish"),
                "{answer:?}"
            );
        }
    }
}

#[test]
fn requests_past_the_limits_are_refused() {
    let scratch = Scratch::new();
    let gui = Gui::start(&scratch, args![]);
    let sql = "x".repeat(65 << 10);
    assert_eq!(gui.post("query", json!({ "sql": sql })).status, 413);
    gui.get(&format!("profile?db={}", &sql[..33 << 10]))
        .is_refused(414, "bytes long");
    gui.get("databases").json();
}

#[test]
fn with_read_only_or_without_rights_it_is_a_viewer() {
    let scratch = Scratch::new();
    record_split(&scratch, "served", 1);
    let mut confined = scratch.program(Build::c("without_perf_events.c").path());
    confined.args(args![binary(), "gui", "--no-open"]);
    let viewers = [
        (Gui::start(&scratch, args!["--read-only"]), "--read-only"),
        (Gui::spawn(&mut confined), "forbids perf events"),
    ];
    for (gui, why) in viewers {
        let form = json!({"target": {"program": "touch started"}});
        gui.post("run", form.clone()).is_refused(403, why);
        gui.post("check", form).is_refused(403, why);
        gui.post("merge", json!({"databases": ["served"], "name": "sum"}))
            .is_refused(403, why);
        gui.get("processes").is_refused(403, why);
        assert!(gui.get("flame?db=served").body.contains("\"sixty\""));
    }
    assert!(!scratch.join("started").exists());
}

#[test]
fn the_browser_gets_the_token_through_a_private_file_and_not_its_arguments() {
    let scratch = Scratch::new();
    let script =
        "#!/bin/sh\necho \"$@\" >arguments; stat -c %a \"$1\" >mode; cp \"$1\" page; touch done";
    let browser = scratch.script("browser", script);
    let gui = Gui::spawn(scratch.command(args!["gui"]).env("BROWSER", browser));
    wait_until("the browser has run", || scratch.join("done").exists());
    assert!(scratch.read("page").contains(&gui.url) && scratch.read("mode") == "600\n");
    let own = fs::read_to_string(format!("/proc/{}/cmdline", gui.process.pid())).unwrap();
    assert!(!(scratch.read("arguments") + &own + &gui.process.stderr()).contains(&gui.token));
    assert!(gui.token.len() >= 32 && gui.process.stderr().contains("ssh -N -L"));
}

#[test]
fn off_loopback_it_needs_tls_which_serves_the_same() {
    let scratch = Scratch::new();
    // An address for documentation, which no host has.
    let refused = scratch.caliper(args!["gui", "--listen", "192.0.2.1:8443"]);
    refused.exits(2).says("needs TLS");

    let words = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert \
        -subj /CN=test -addext subjectAltName=IP:127.0.0.1";
    run(scratch.program("openssl").args(words.split(' '))).exits(0);
    let swapped = args!["gui", "--tls-cert", "key", "--tls-key", "cert"];
    scratch.caliper(swapped).exits(125).says("PEM");
    let gui = Gui::start(&scratch, args!["--tls-cert", "cert", "--tls-key", "key"]);
    let script = "import http.client, os, ssl
trust = ssl.create_default_context(cafile='cert')
server = http.client.HTTPSConnection(os.environ['ADDRESS'], context=trust)
server.request('GET', '/api/v1/databases', headers={'Authorization': 'Bearer ' + os.environ['TOKEN']})
print(server.getresponse().read())";
    let mut client = scratch.program("/usr/bin/python3");
    client.args(["-c", script]).env("ADDRESS", &gui.address);
    run(client.env("TOKEN", &gui.token))
        .exits(0)
        .prints("b'[]'");
    assert!(gui.url.starts_with("https://127.0.0.1:"));
}

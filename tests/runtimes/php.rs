//! What is particular to PHP.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;

use super::{assert_calls, assert_made_in_turn, for_each, profile};
use crate::support::{Guard, Scratch, args, wait_until};

#[test]
fn a_closure_is_under_the_builtin_that_calls_it() {
    for_each("php", |runtime| {
        let path = [
            "{main}",
            "callback",
            "array_map",
            "zend_call_function",
            "{closure}",
            "spin",
        ];
        assert_calls(&profile(runtime, args![], &[], "callback", 300), &path);
    });
}

/// Has an FPM worker run a script, and gives its answer.
fn request(socket: &Path, script: &Path) -> String {
    let record =
        |kind: u8, body: &[u8]| [&[1, kind, 0, 1, 0, body.len() as u8, 0, 0], body].concat();
    let pair = |name: &str, value: &str| {
        [
            &[name.len() as u8, value.len() as u8],
            name.as_bytes(),
            value.as_bytes(),
        ]
        .concat()
    };
    let parameters = [
        pair("SCRIPT_FILENAME", script.to_str().unwrap()),
        pair("REQUEST_METHOD", "GET"),
    ]
    .concat();
    let records = [
        record(1, &[0, 1, 0, 0, 0, 0, 0, 0]),
        record(4, &parameters),
        record(4, &[]),
        record(5, &[]),
    ];
    let (mut stream, mut answer) = (UnixStream::connect(socket).unwrap(), Vec::new());
    stream.write_all(&records.concat()).unwrap();
    stream.read_to_end(&mut answer).unwrap();
    String::from_utf8_lossy(&answer).into()
}

/// Without opcache, each request compiles its script to the addresses of the last one's.
#[test]
fn each_request_of_fpms_workers_has_its_own_functions() {
    let opcache = [
        "-dzend_extension=opcache",
        "-dopcache.jit=tracing",
        "-dopcache.jit_buffer_size=16M",
        "-dopcache.file_update_protection=0",
    ];
    for options in [&[][..], &opcache] {
        let scratch = Scratch::new();
        let socket = scratch.join("socket");
        let pool = format!(
            "[global]\nerror_log = /dev/null\n[pool]\nlisten = {}\npm = static\npm.max_children = 2\npm.max_requests = 6\n",
            socket.display()
        );
        let mut server = args![
            "/usr/sbin/php-fpm8.2",
            "-n",
            "-F",
            "-R",
            "-y",
            scratch.write("pool.conf", pool)
        ];
        server.extend(options.iter().map(Into::into));
        let server = Guard::start(server);
        wait_until("FPM to listen", || socket.exists());
        let mut caliper = scratch.start(args!["-r", "none", server.pid()]);
        for number in 0..20 {
            let script = format!(
                "<?php function made_{number:02}() {{ for ($i = $x = 0; $i < 20000000; $i++) $x ^= $i; return $x; }} echo 'gave', made_{number:02}();"
            );
            let answer = request(
                &socket,
                &scratch.write(format!("page{number:02}.php"), script),
            );
            assert!(answer.contains("gave0"), "{answer}");
        }
        caliper.interrupt().exits(0);
        let samples = scratch.table("samples");
        assert_made_in_turn(&samples, 20);
        let made = samples.filter(|row| row.text("stack").contains("made_"));
        assert!(
            made.share(|row| row.text("stack_status") == "complete") > 0.98,
            "{:#?}",
            made.counts("stack")
        );
    }
}

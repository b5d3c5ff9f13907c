//! Tests of a library in a sandbox. `tests/interop/test_sandbox.py` tries each forbidden action.

use super::*;

fn with_nosy_exit(keys: &str) -> Pair {
    let pair = Pair::with(&format!("message_exits = [{{ name = 'nosy', {keys} }}]"), "");
    compile("tests/agents/libraries/nosy.c", &["-shared"], &pair.london.dir.join("exits/nosy.so"));
    pair
}

#[test]
fn a_library_is_confined_from_its_first_instruction_if_it_has_a_table() {
    let pair = with_nosy_exit("isolate = {}");
    let listed = pair.london.run(&["exit", "list"]).ok();
    if listed.stderr.contains("this system cannot confine it") {
        pair.london.run(&["check"]).fails(2, &["this system cannot confine it"]);
        return;
    }
    assert_has(
        &String::from_utf8_lossy(&listed.stdout),
        &["confined (256.0 MiB of memory; no network)"],
    );
    let pair = pair.started();
    let can_read = || {
        pair.send("a\n");
        pair.delivered()[0]["properties"]["read"] == true
    };
    assert!(!can_read());
    assert!(!(pair.london.log() + &listed.stderr).contains("the key is readable"));
    assert_eq!(pair.london.channel()["exits"][0]["confined"], true);

    pair.london.edit("{}", "{ read = ['certs'] }");
    let reloaded = pair.london.run(&["reload"]).ok();
    assert_has(&reloaded.stderr, &["the path certs, which opens the agent's configuration, keys"]);
    assert!(can_read());

    pair.london.edit("{ read = ['certs'] }", "true");
    pair.london.reload();
    assert!(can_read());
    assert_has(&pair.london.run(&["status"]).text(), &[", unconfined"]);

    pair.london.edit("isolate = true", "isolate = { write = ['cache'] }");
    pair.london.run(&["reload"]).fails(2, &["cannot be granted cache, which is in `write`"]);
}

#[test]
fn no_command_runs_a_confined_library_unconfined() {
    let pair = with_nosy_exit("isolate = {}");
    let london = &pair.london;
    // This file also looks like the library of an exit named `rary`.
    std::fs::rename(london.dir.join("exits/nosy.so"), london.dir.join("exits/library.so")).unwrap();
    london.edit("'nosy'", "'library'");
    if london.run(&["exit", "list"]).stderr.contains("this system cannot confine it") {
        return;
    }
    let assert_confined = |line: &str| {
        let run = london.sh(line).ok();
        assert!(!run.stderr.contains("the key is readable"), "{line}: {}", run.stderr);
        assert_has(&run.text(), &["exits/library.so"]);
    };
    for line in ["check", "exit list", "exit list exits", "exit test library --text a"] {
        assert_confined(line);
    }
    assert_has(&london.sh("exit test library --text a --no-isolate").stderr, &["key is readable"]);
    london.append("[[queue]]\nname = 'not a name'");
    for mistake in ["", "this is not TOML"] {
        london.append(mistake);
        for line in ["exit list exits", "exit test exits/library.so --text a"] {
            assert_confined(line);
        }
    }
}

#[test]
fn a_key_that_would_have_no_effect_on_a_library_is_refused() {
    for (keys, explanation) in [
        ("host = ['python3']", "only a program has a host"),
        ("isolate = false, timeout = '1s'", "`timeout` cannot be used with `isolate = false`"),
    ] {
        with_nosy_exit(keys).london.run(&["check"]).fails(2, &[explanation]);
    }
}

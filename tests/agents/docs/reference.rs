//! Tests that the reference has an entry for everything that the program accepts, and for nothing
//! else. The lists come from the program itself.

use super::page::{Page, Section};
use crate::support::*;
use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

type Names = BTreeSet<String>;

/// Each kind of table in a configuration: a file in which `KEY` stands in such a table, and the
/// sections of the reference that list its keys.
const TABLES: [(&str, &[&str]); 18] = [
    ("KEY", &["top-level-keys"]),
    ("[tls]\nKEY", &["tls"]),
    ("[[queue]]\nKEY", &["queue"]),
    (
        "[[channel]]\nKEY",
        &[
            "keys-for-both-ends",
            "keys-for-an-end-that-connects",
            "keys-for-a-sender-or-server",
            "keys-for-a-receiver-or-requester",
            "keys-for-a-client-channel",
        ],
    ),
    (
        "listen = 'h:1'\n[[channel]]\nname = 'C'\ntype = 'receiver'\npartner = 'B'\nschedule = [{ KEY }]",
        &["schedule"],
    ),
    ("[[access]]\nKEY", &["access"]),
    ("[amqp]\nKEY", &["amqp-and-http"]),
    ("[http]\nKEY", &["amqp-and-http", "keys-for-http-only"]),
    ("[topics]\nKEY", &["topics"]),
    ("[[subscription]]\nKEY", &["subscription"]),
    ("[[folder]]\nKEY", &["keys-for-a-folder-that-sends", "keys-for-a-folder-that-receives"]),
    ("[history]\nKEY", &["history"]),
    ("[store]\nKEY", &["store"]),
    ("[store]\npostgres = { KEY }", &["secrets"]),
    ("[cluster]\nKEY", &["cluster"]),
    ("[ibm]\nKEY", &["ibm"]),
    ("[[ibm.topic]]\nKEY", &["ibmtopic"]),
    ("partner = 'LONDON'\nKEY", &["client-configuration"]),
];

#[track_caller]
fn section<'a>(page: &'a Page, anchor: &str) -> &'a Section {
    page.section(anchor).unwrap_or_else(|| panic!("{} has no section #{anchor}", page.name))
}

/// Returns the keys that `check` offers in place of an unknown key.
fn accepted_keys(dir: &Path, table: &str) -> Names {
    let name = if table.starts_with("partner") { "" } else { "name = 'A'\n" };
    fs::write(dir.join("xmitq.toml"), name.to_owned() + &table.replace("KEY", "zzz = 1")).unwrap();
    let error = xmitq(dir, &["check"], b"").fails(2, &["the valid keys here are "]).stderr;
    let (_, keys) = error.split_once("the valid keys here are ").unwrap();
    keys.lines().next().unwrap().split(", ").map(String::from).collect()
}

#[test]
fn each_table_lists_exactly_the_keys_that_it_accepts() {
    let page = Page::read("docs/reference/configuration.md");
    let dir = tempfile::tempdir().unwrap();
    for (table, anchors) in TABLES {
        let entries = anchors.iter().flat_map(|anchor| &section(&page, anchor).entries);
        let listed: Names = entries.map(|entry| entry.trim_matches(['[', ']']).into()).collect();
        assert_eq!(listed, accepted_keys(dir.path(), table), "the keys of {table:?}");
    }
}

/// An exit entry accepts any key as a setting, so `check` cannot list its keys. Reading the source
/// also catches the keys of a new kind of table that [`TABLES`] does not have yet.
#[test]
fn each_key_in_the_source_has_an_entry() {
    let page = Page::read("docs/reference/configuration.md");
    let entries = page.sections.iter().flat_map(|section| &section.entries);
    let listed: BTreeSet<_> = entries.map(|entry| entry.trim_matches(['[', ']'])).collect();
    let source = include_str!("../../../src/core/src/config/key.rs");
    let keys: Vec<_> =
        source.split(" = \"").skip(1).filter_map(|rest| rest.split('"').next()).collect();
    assert!(keys.len() > 80, "only {} keys were found", keys.len());
    for key in keys.into_iter().filter(|key| *key != "NAME") {
        assert!(listed.contains(key), "{} has no entry for `{key}`", page.name);
    }
}

#[test]
fn each_setting_of_a_built_in_exit_has_an_entry() {
    let page = Page::read("docs/reference/built-in-exits.md");
    let dir = tempfile::tempdir().unwrap();
    let exits = xmitq(dir.path(), &["exit", "list", "--json"], b"").json();
    assert!(exits.len() >= 8, "only {} exits were found", exits.len());
    for exit in exits {
        let name = exit["name"].as_str().unwrap();
        let is_own = |section: &&Section| section.heading.split(" and ").any(|part| part == name);
        let own = page.sections.iter().find(is_own);
        let own = own.unwrap_or_else(|| panic!("{} has no section for {name}", page.name));
        for setting in exit["settings"].as_array().unwrap() {
            let mut entries = own.entries.iter().chain(&section(&page, "keys").entries);
            assert!(entries.any(|entry| entry == setting), "{name} has no entry for {setting}");
        }
    }
}

/// Returns the first word of each item in one list of a command's help, such as `Commands:`.
fn help_items<'a>(help: &'a str, list: &str) -> impl Iterator<Item = &'a str> {
    let lines = help.lines().skip_while(move |line| *line != list).skip(1);
    // A line that continues a description is indented more deeply than any item.
    let items =
        lines.take_while(|line| !line.is_empty()).filter(|line| !line.starts_with("       "));
    items.filter_map(|item| item.split_whitespace().find(|word| !word.ends_with(',')))
}

/// Adds every command that can be run, with its options.
fn find_commands(dir: &Path, command: &[&str], found: &mut Vec<(String, Names)>) {
    let help = xmitq(dir, &[command, &["-h"]].concat(), b"").text();
    let subcommands: Vec<_> =
        help_items(&help, "Commands:").filter(|name| *name != "help").collect();
    if subcommands.is_empty() {
        found.push((command.join("-"), help_items(&help, "Options:").map(String::from).collect()));
    }
    for subcommand in subcommands {
        find_commands(dir, &[command, &[subcommand]].concat(), found);
    }
}

fn listed_options(section: &Section) -> impl Iterator<Item = String> {
    let names = section.entries.iter().filter_map(|entry| entry.split(' ').next());
    names.filter(|name| name.starts_with("--")).map(String::from)
}

#[test]
fn each_command_lists_exactly_the_options_that_it_accepts() {
    let page = Page::read("docs/reference/commands.md");
    let mut commands = Vec::new();
    find_commands(tempfile::tempdir().unwrap().path(), &[], &mut commands);

    let described = page.sections.iter().map(Section::anchor);
    let described: Names = described.filter(|anchor| anchor.starts_with("xmitq-")).collect();
    assert_eq!(described, commands.iter().map(|(name, _)| format!("xmitq-{name}")).collect());

    for (name, mut accepted) in commands {
        // A command's section links to each group of options that it shares with other commands.
        let own = section(&page, &format!("xmitq-{name}"));
        let groups = own.links.iter().filter_map(|link| link.strip_prefix('#'));
        let groups = groups.filter(|anchor| anchor.ends_with("-options")).chain(["global-options"]);
        let sections = groups.map(|anchor| section(&page, anchor)).chain([own]);
        accepted.insert("--version".into());
        assert_eq!(sections.flat_map(listed_options).collect::<Names>(), accepted, "{name}");
    }
}

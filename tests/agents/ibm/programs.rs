//! Tests of the MQI, through programs in C.

use super::*;
use std::io::Write;

const CALLS: &str = "tests/agents/ibm/c/calls.c";
const QUEUES: &str = r#"
[[queue]]
name = "WORK"
[[queue]]
name = "SMALL"
max_depth = 2
max_message_size = 10
[[queue]]
name = "POISON"
max_deliveries = 1
[[queue]]
name = "FAR"
type = "remote"
remote_queue = "INBOX"
remote_manager = "PARIS"
[ibm]
model_queues = "REPLY.MODEL"
topic = [{ name = "FRUIT", topic = "Price/Fruit" }]
"#;

fn pair() -> Pair {
    let pair = Pair::new();
    pair.london.append(QUEUES);
    pair
}

/// Starts LONDON, and runs one scenario of `c/calls.c`, which makes its own checks.
fn scenario(name: &str) -> Pair {
    let mut pair = pair();
    pair.london.start();
    run_program(&pair.london, CALLS, &[name]).ok();
    pair
}

macro_rules! scenarios {
    ($($test:ident: $name:literal,)*) => {
        $(#[test] fn $test() { scenario($name); })*
    };
}

scenarios! {
    a_descriptor_comes_back_as_it_was_put: "descriptors",
    a_unit_of_work_is_made_whole_or_not_at_all: "syncpoint",
    gets_wait_browse_and_match_ids: "finding",
    a_message_that_does_not_fit_stays_unless_that_is_accepted: "truncation",
    text_is_converted_or_comes_as_it_is_with_a_warning: "conversion",
    a_model_makes_a_queue_that_ends_with_its_handle: "dynamic",
    a_dead_letter_has_its_header: "dead_letters",
    each_choice_of_context_takes_its_part: "context",
    queues_and_the_manager_tell_their_attributes: "inquiries",
    an_exclusive_reader_keeps_others_out: "exclusive",
    what_is_wrong_or_not_supported_is_refused: "refusals",
    the_child_of_a_fork_connects_anew_and_its_death_backs_out: "forked",
    gets_by_id_share_a_group_with_their_handle: "groups",
    a_signal_that_the_program_has_blocked_waits_for_it: "signals",
    a_subscription_delivers_only_to_a_temporary_queue_of_its_own: "temporary_targets",
}

#[test]
fn an_inhibited_queue_is_not_browsed() {
    let Pair { london, .. } = &mut pair();
    london.start();
    london.sh("queue inhibit WORK --get").ok();
    run_program(london, CALLS, &["inhibited"]).ok();
}

#[test]
fn subscriptions_are_managed_or_deliver_to_a_queue_and_outlast_a_restart() {
    let Pair { london, .. } = &mut scenario("topics");
    london.restart();
    london.sh("publish Price/Nut after").ok();
    assert_eq!(bodies(&london.get_all("WORK")), ["after"]);
    assert_eq!(london.status_row("subscriptions", "to work")["queue"], "WORK");
    london.edit("name = \"WORK\"", "name = \"GONE\"");
    london.reload();
    london
        .sh("publish Price/Nut refused")
        .fails(1, &["subscription to work cannot accept the publication"]);
    london.append("[topics]\nwhen_full = 'dead_letter'");
    london.reload();
    london.sh("publish Price/Nut kept").ok();
    london.edit("name = \"GONE\"", "name = \"WORK\"");
    london.reload();
    london.sh("dlq replay --all").ok();
    assert_eq!(bodies(&london.get_all("WORK")), ["kept"]);
}

#[test]
fn a_program_is_told_of_a_broken_connection_and_connects_again() {
    let Pair { london, .. } = &mut pair();
    run_program(london, CALLS, &["broken"])
        .fails(1, &["2059 (MQRC_Q_MGR_NOT_AVAILABLE): the agent is not running"]);
    london.start();
    let mut child = program(london, CALLS, &["broken"]).spawn().unwrap();
    await_line(&mut child, "ready\n");
    london.kill();
    london.start();
    child.stdin.take().unwrap().write_all(b"\n").unwrap();
    CommandResult::wait_for(child).ok();
}

#[test]
fn a_program_on_another_host_has_its_users_permissions_and_follows_mqserver() {
    let mut pair = pair();
    let app = new_client_folder(&pair, "put = 'WORK'\nget = 'POISON'\nsubscribe = '#'");
    pair.london.edit("name = 'CLIENTS'", "name = 'APP.SVRCONN'");
    pair.london.start();
    run_program(&app, CALLS, &["unauthorized"]).fails(1, &["2059", "CLIENTS"]);
    let mut command = program(&pair.paris, CALLS, &["unauthorized"]);
    let server = format!("APP.SVRCONN/TCP/127.0.0.1({})", app.port);
    command.env("MQSERVER", server).env("XMITQ_CONFIG", app.dir.join("xmitq.toml"));
    CommandResult::wait_for(command.spawn().unwrap()).ok();
    assert_eq!(pair.london.next("WORK")["body"], "from afar");
}

#[test]
fn the_example_passes_identity_and_then_all_context_across_a_channel() {
    let pair = pair().started();
    put_with_long_fields(&pair.paris, "WORK@LONDON", "hello");
    assert_has(
        &run_program(&pair.london, "mqi/examples/context.c", &["WORK"]).text(),
        &["from a.very.long., put by till"],
    );
    for (body, application) in
        [("with your identity", "context"), ("with all your context", "till")]
    {
        let reply = pair.paris.next("INBOX");
        let context = &reply["context"];
        assert_eq!([&reply["body"], &reply["correlation_id"]], [body, LONG_ID]);
        assert_eq!([&context["user"], &context["put_application"]], [LONG_USER, application]);
    }
    assert_eq!(pair.london.depth("WORK"), 0);
}

#[test]
fn a_subscription_delivers_to_its_queue_only_while_its_user_has_the_permission() {
    let mut pair = pair();
    let app =
        new_client_folder(&pair, "put = 'WORK'\nget = 'WORK'\ncontext = true\nsubscribe = 'Pay/#'");
    let london = &mut pair.london;
    london.start();
    run_program(&app, CALLS, &["lasting"]).ok();
    london.sh("publish Pay/ceo before").ok();
    london.edit("subscribe = 'Pay/#'", "");
    london.restart();
    london.sh("publish Pay/ceo after").ok();
    assert_eq!(bodies(&london.get_all("WORK")), ["before"]);
    assert_eq!(reasons(&london.await_dead_letters(1)), ["not_authorized"]);
}

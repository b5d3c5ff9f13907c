//! Tests of clusters. A and B are the repositories, and no agent is told of any other member.

use crate::support::*;
use rustix::process::Signal;
use serde_json::Value as Json;
use std::collections::BTreeSet;

/// Makes one member for each weight. A member hosts the queue WORK with that weight, unless it is
/// 0.
fn cluster<const N: usize>(weights: [u64; N], keys: &str) -> ([Agent; N], Net) {
    let (agents, net) = Net::new(std::array::from_fn(|index| ["A", "B", "C", "D", "E"][index]));
    for (agent, weight) in agents.iter().zip(weights) {
        join(agent, &agents[..2], keys);
        if weight > 0 {
            agent.add_queue("WORK", &format!("cluster = true\nweight = {weight}"));
        }
    }
    (agents, net)
}

fn join(agent: &Agent, repositories: &[Agent], keys: &str) {
    let entry = |member: &Agent| format!("{}=127.0.0.1:{}", member.name(), member.port);
    let repositories: Vec<_> = repositories.iter().map(entry).collect();
    agent.append(&format!(
        "[cluster]\nname = \"ALL\"\naddress = \"127.0.0.1:{}\"\nrepositories = {repositories:?}\n\
         reconnect_max = \"100ms\"\n{keys}",
        agent.port
    ));
}

/// This is for a test in which a member must be given up on.
const REROUTE_SOON: &str = "reroute_after = \"2s\"";
/// With this, no timer can change the outcome of a test.
const NEVER_REROUTE: &str = "reroute_after = \"1h\"";

fn members(agent: &Agent) -> Vec<Json> {
    agent.status()["cluster"]["members"].as_array().unwrap().clone()
}

fn member(agent: &Agent, name: &str) -> Json {
    members(agent).into_iter().find(|member| member["name"] == name).unwrap_or_default()
}

/// Starts the members, and waits until each knows all the others.
fn start_cluster(agents: &mut [Agent]) {
    for agent in agents.iter_mut() {
        agent.start();
    }
    for agent in &*agents {
        until("it knows all", || {
            members(agent).len() == agents.len() && agent.status()["warnings"][0].is_null()
        });
    }
}

fn await_sent(agent: &Agent) {
    until("all is sent", || members(agent).iter().all(|member| member["waiting"] == 0));
}

fn put(agent: &Agent, numbers: std::ops::Range<u64>) {
    agent.feed(&["put", "WORK", "--lines"], numbered_lines(numbers).as_bytes()).ok();
}

/// Asserts that the hosts together hold each number below `count` exactly once.
#[track_caller]
fn assert_each_once(hosts: &[Agent], count: u64) {
    let all: Vec<_> = hosts.iter().flat_map(|host| host.get_all("WORK")).collect();
    let mut got: Vec<u64> = bodies(&all).iter().map(|body| body.parse().unwrap()).collect();
    got.sort();
    assert!(got.iter().copied().eq(0..count), "{} arrived of {count}", got.len());
}

#[test]
fn five_members_share_a_queue_by_weight_and_outlive_one() {
    let weights = [1, 2, 3, 4, 5];
    let (mut agents, _net) = cluster(weights, NEVER_REROUTE);
    start_cluster(&mut agents);
    for (turn, agent) in (0..).zip(&agents) {
        put(agent, turn * 600..(turn + 1) * 600);
    }
    for agent in &agents {
        await_sent(agent);
    }
    for (agent, weight) in agents.iter().zip(weights) {
        assert!(agent.depth("WORK").abs_diff(weight * 200) <= weight * 20, "{}", agent.name());
    }

    // What is sent to a frozen member is in doubt when it dies.
    agents[4].signal(Signal::STOP);
    put(&agents[2], 3000..3150);
    let in_doubt =
        |from: &Agent| from.status_row("channels", "ALL.E")["in_doubt"].as_u64().unwrap();
    until("its share is sent", || in_doubt(&agents[2]) == 50);
    agents[4].kill();
    for agent in &agents[2..4] {
        until("it is missed", || agent.status_row("channels", "ALL.E")["state"] != "running");
    }
    put(&agents[2], 3150..4650);
    put(&agents[3], 4650..6150);
    assert_eq!(member(&agents[3], "E")["waiting"], 500);
    for agent in &agents[2..4] {
        agent.edit(NEVER_REROUTE, REROUTE_SOON);
        agent.reload();
    }
    let total_depth = |hosts: &[Agent]| hosts.iter().map(|host| host.depth("WORK")).sum::<u64>();
    until("the others have all but that", || total_depth(&agents[..4]) == 6150 - 1000 - 50);
    assert_has(
        &agents[2].status()["warnings"].to_string(),
        &["E is unreachable", "has 50 messages waiting"],
    );
    assert_has(
        &agents[3].sh("status").text(),
        &["MEMBER OF ALL", "active, unreachable", "WORK (5)"],
    );
    let route = agents[3].sh("route WORK").text();
    assert_has(
        &route,
        &["WORK@E is avoided: E is unreachable", "WORK@D (40%) arrives", "  A: WORK@A arrives"],
    );

    agents[4].start();
    until("it is welcome again", || member(&agents[3], "E")["unreachable"] == false);
    for agent in &agents {
        await_sent(agent);
    }
    assert_each_once(&agents, 6150);
}

#[test]
fn a_member_routes_from_what_it_knows_while_the_repositories_are_down() {
    let (mut agents, _net) = cluster([0, 0, 0, 1], NEVER_REROUTE);
    start_cluster(&mut agents);
    let [a, b, c, d] = &mut agents;
    for agent in [a, b] {
        agent.kill();
    }
    c.restart();
    c.sh("put WORK asked --reply-to INBOX").ok();
    let reply_to = d.next("WORK")["reply_to"].as_str().unwrap().to_owned();
    d.run(&["put", &reply_to, "answered"]).ok();
    assert_eq!(c.next("INBOX")["received_from"], "D");
    c.sh("put WROK x").fails(1, &["no known member of cluster ALL offers that queue", "WORK?"]);
    c.sh("put INBOX@F x").fails(1, &["F is not a known member"]);
    c.sh("get WORK").fails(1, &["is hosted on other members"]);
}

#[test]
fn a_group_stays_on_one_member_whatever_becomes_of_it() {
    let (mut agents, _net) = cluster([0, 1, 1], REROUTE_SOON);
    start_cluster(&mut agents);
    let put_groups = |agent: &Agent| {
        for group in 0..12 {
            agent.sh(&format!("put WORK {group} --group g{group}")).ok();
        }
    };
    put_groups(&agents[0]);
    await_sent(&agents[0]);
    let on_c = agents[2].depth("WORK");
    assert!((1..12).contains(&on_c));
    agents[2].sh("cluster suspend").ok();
    until("A has the news", || member(&agents[0], "C")["state"] == "suspended");
    agents[2].stop();
    agents[0].restart();
    put_groups(&agents[0]);
    until("C is given up on", || member(&agents[0], "C")["unreachable"] == true);
    put_groups(&agents[0]);
    agents[2].start();
    await_sent(&agents[0]);
    let groups = |host: &Agent| {
        bodies(&host.get_all("WORK")).into_iter().map(String::from).collect::<BTreeSet<_>>()
    };
    assert_eq!(agents[2].depth("WORK"), 3 * on_c);
    assert!(groups(&agents[1]).is_disjoint(&groups(&agents[2])));
}

#[test]
fn a_member_is_suspended_drained_removed_and_joins_again() {
    let (mut agents, _net) = cluster([0, 1, 1], NEVER_REROUTE);
    start_cluster(&mut agents);
    let [a, b, c] = &agents;
    let await_state = |state: Json| until("A has the news", || member(a, "C")["state"] == state);
    put(a, 0..100);
    c.await_depth("WORK", 50);
    a.sh("channel stop ALL.C").ok();
    put(a, 100..200);
    c.sh("cluster suspend").ok();
    b.await_depth("WORK", 150);
    a.sh("channel start ALL.C").ok();
    put(c, 200..300);
    b.await_depth("WORK", 250);

    c.sh("cluster remove").fails(1, &["WORK contains 50 messages", "cluster drain"]);
    c.sh("cluster drain").ok();
    assert_eq!((b.depth("WORK"), c.depth("WORK")), (300, 0));
    c.sh("cluster remove B")
        .fails(1, &["cannot remove B from the cluster, because it is a repository"]);
    c.sh("cluster remove").ok();
    await_state(Json::Null);
    until("its channels have ended", || !c.sh("status").text().contains("sender"));
    c.sh("status --check").fails(1, &["warning"]);
    a.sh("put INBOX@C x").fails(1, &["unknown_manager"]);
    c.sh("put WORK@C 300").ok();
    b.await_depth("WORK", 301);

    c.sh("cluster resume").ok();
    await_state("active".into());
    put(a, 301..401);
    c.await_depth("WORK", 50);
    await_sent(a);
    assert_each_once(&agents[1..], 401);
}

#[test]
fn a_repository_removes_a_dead_member_and_nothing_for_it_is_lost() {
    let (mut agents, _net) = cluster([0, 1, 1, 0], REROUTE_SOON);
    start_cluster(&mut agents);
    let [a, b, c, d] = &mut agents;
    c.stop();
    d.sh("put INBOX@C named").ok();
    for group in 0..12 {
        d.sh(&format!("put WORK {group} --group g{group}")).ok();
    }
    d.sh("cluster remove C").fails(1, &["cannot change the state of another member", "A or B"]);
    a.sh("cluster remove C").ok();
    assert_eq!(reasons(&d.await_dead_letters(1)), ["unknown_manager"]);
    b.await_depth("WORK", 12);
    until("it is forgotten", || [&*a, b, d].iter().all(|agent| member(agent, "C").is_null()));
    c.start();
    until("it has the news", || member(c, "C")["state"] == "removed");
    until("it stays out", || member(a, "C").is_null());
}

#[test]
fn the_stop_of_a_removed_members_channel_can_be_lifted_after_the_channel_has_gone() {
    let (mut agents, _net) = cluster([0, 1, 1], REROUTE_SOON);
    start_cluster(&mut agents);
    let [a, b, c] = &mut agents;
    c.stop();
    for repository in [&*a, b] {
        repository.sh("channel stop ALL.C").ok();
        repository.sh("channel start ALL.X").fails(1, &["unknown_channel"]);
    }
    a.sh("cluster remove C").ok();
    for repository in [&*a, b] {
        until("the channel has gone", || !repository.sh("status").text().contains("ALL.C"));
        assert_has(&repository.sh("channel start ALL.C").ok().stderr, &["no longer stopped"]);
    }
    c.start();
    until("C learns of its removal", || member(c, "C")["state"] == "removed");
}

#[test]
fn a_member_speaks_only_for_itself() {
    let ([mut a, mut b, mut c], _net) = cluster([1, 0, 0], NEVER_REROUTE);
    // C takes itself for a repository, and so passes on to A what it has learnt of B.
    for agent in [&a, &c] {
        agent.edit("repositories = [", &format!("repositories = [\"C=127.0.0.1:{}\", ", c.port));
    }
    start_all([&mut a, &mut c]);
    until("they have met", || member(&c, "A")["queues"][0]["name"] == "WORK");
    a.stop();
    a.edit(&format!("\"C=127.0.0.1:{}\", ", c.port), "");
    b.start();
    c.await_log("cluster: member B is active");
    for agent in [&mut b, &mut c] {
        agent.stop();
    }
    a.start();
    c.start();
    let refusals = || a.sh("dlq list").text();
    until("A has refused it", || {
        refusals().contains("C is not allowed to send cluster updates about B")
    });
    assert_has(
        &a.status()["warnings"].to_string(),
        &["no cluster update has been received from repository B"],
    );

    c.sh("put SYSTEM.CLUSTER@A forged").fails(1, &["reserved for cluster updates"]);
}

#[test]
fn only_listed_names_with_their_own_certificates_join() {
    let ([mut a, mut b, mut c], mut net) = cluster([0, 0, 1], "members = [\"C*\"]");
    let mut stranger = net.add("X");
    let mut impostor = net.add("COPY");
    impostor.edit("name = \"COPY\"", "name = \"C\"");
    for outsider in [&stranger, &impostor] {
        join(outsider, std::slice::from_ref(&a), "");
    }
    start_all([&mut a, &mut b, &mut c, &mut stranger, &mut impostor]);
    let reason = |agent: &Agent| agent.sh("status").text();
    until("X is refused", || {
        reason(&stranger).contains("X is not a partner of channel ALL.A on A")
    });
    until("COPY is refused", || reason(&impostor).contains("A expects C"));
    until("C has joined", || member(&a, "C")["queues"][0]["name"] == "WORK");
    assert_eq!(
        (members(&a).len(), &member(&a, "C")["address"][0]),
        (3, &format!("127.0.0.1:{}", c.port).into())
    );
}

#[test]
fn channels_that_are_made_on_demand_have_the_clusters_tls_and_exits() {
    let exits = format!(
        "send_receive_exits = [\"compress\"]\nmessage_exits = [{}]",
        exit_with_key("sign", "../a/all.key")
    );
    let (mut agents, _net) = cluster([0, 0, 1], &exits);
    agents[0].new_key("all", "secret");
    for agent in &agents {
        agent.edit("[tls]", "[cluster.tls]");
        agent.sh("check").ok();
    }
    start_cluster(&mut agents);
    agents[1].sh("put WORK signed").ok();
    assert_eq!(agents[2].next("WORK")["body"], "signed");
    assert_has(&agents[1].sh("channel ping ALL.C").text(), &["through TLS, compress"]);
    assert_has(&agents[1].status_row("channels", "ALL.C")["exits"].to_string(), &["sign"]);
}

#[test]
fn a_reload_and_an_inhibit_are_advertised_and_a_new_store_catches_up() {
    let (mut agents, _net) = cluster([0, 1, 0], NEVER_REROUTE);
    start_cluster(&mut agents);
    let [a, b, c] = &mut agents;
    c.add_queue("WORK", "cluster = true\nweight = 3");
    c.add_queue("NEWS", "type = \"alias\"\ntarget = \"WORK\"");
    c.reload();
    until("A has the news", || member(a, "C")["queues"][0]["weight"] == 3);
    b.sh("queue inhibit WORK").ok();
    until("A has the news", || member(a, "B")["queues"][0]["put_inhibited"] == true);
    put(a, 0..10);
    c.await_depth("WORK", 10);
    assert_eq!(c.get_all("NEWS").len(), 10);

    for agent in [&*a, b, c] {
        await_sent(agent);
    }
    for agent in [&mut *a, b] {
        agent.stop();
    }
    std::fs::remove_dir_all(a.dir.join("data")).unwrap();
    a.allow_new_store();
    a.start();
    until("A knows C again", || member(a, "C")["queues"][0]["weight"] == 3);
}

#[test]
fn a_gateway_spreads_only_what_its_partner_may_put_to() {
    let (mut agents, mut net) = cluster([0, 1, 1], NEVER_REROUTE);
    let mut outside = net.add("OUTSIDE");
    outside.link_to(&agents[0], "", "");
    start_cluster(&mut agents);
    outside.start();
    outside.sh("put WORK@A 0").ok();
    assert_eq!(reasons(&agents[0].await_dead_letters(1)), ["not_authorized"]);
    agents[0].add_keys("OUTSIDE.TO.A", "allow_queues = [\"WORK\"]");
    agents[0].append("[[subscription]]\nname = \"s\"\ntopic = \"T\"\nqueue = \"WORK\"");
    agents[0].reload();
    agents[0].sh("dlq replay --all").ok();
    outside.feed(&["put", "WORK@A", "--lines"], numbered_lines(1..9).as_bytes()).ok();
    agents[0].sh("publish T 9").ok();
    for host in &agents[1..] {
        host.await_depth("WORK", 5);
    }
    assert_each_once(&agents[1..], 10);
}

#[test]
fn leaving_the_cluster_in_the_file_drops_no_message() {
    let (mut agents, _net) = cluster([0, 1], NEVER_REROUTE);
    start_cluster(&mut agents);
    let [a, b] = &mut agents;
    b.stop();
    a.sh("put WORK kept").ok();
    let joined = a.config();
    a.replace_config(joined.split_once("[cluster]").unwrap().0);
    a.sh("reload").fails(
        2,
        &["SYSTEM.CLUSTER.B still contains", "restore the previous definition of [cluster]"],
    );
    a.stop();
    a.sh("run").fails(2, &["SYSTEM.CLUSTER.B still contains"]);
    a.replace_config(&joined);
    start_all([a, b]);
    assert_eq!(b.next("WORK")["body"], "kept");
    await_sent(a);
    a.replace_config(joined.split_once("[cluster]").unwrap().0);
    until("the reload is taken", || a.sh("reload").code == Some(0));
    assert_eq!((&a.status()["cluster"], &a.status()["channels"][0]), (&Json::Null, &Json::Null));
}

#[test]
fn members_that_drain_unknown_to_each_other_stop_passing_messages_back() {
    let (mut agents, _net) = cluster([0, 0, 1, 1], NEVER_REROUTE);
    start_cluster(&mut agents);
    for agent in &mut agents[..2] {
        agent.kill();
    }
    agents[2].sh("put WORK@C restless").ok();
    for host in &agents[2..] {
        host.sh("cluster drain --wait 0s").fails(1, &["the agent continues to drain"]);
    }
    let hops = || agents[2].sh("browse WORK --json").stdout;
    until("it has come to rest", || String::from_utf8_lossy(&hops()).contains("\"hops\":16"));
    assert_eq!(agents[2].get_all("WORK").len() + agents[3].get_all("WORK").len(), 1);
}

#[test]
fn messages_for_a_queue_that_is_withdrawn_find_a_later_host_after_a_restart() {
    let (mut agents, _net) = cluster([0, 0, 1, 0], NEVER_REROUTE);
    start_cluster(&mut agents);
    let [_, b, c, d] = &mut agents;
    b.sh("route WORK").ok();
    b.sh("channel stop ALL.C").ok();
    put(b, 0..5);
    c.edit("cluster = true\nweight = 1", "");
    c.reload();
    until("B has the news", || member(b, "C")["queues"][0].is_null());
    b.restart();
    d.add_queue("WORK", "cluster = true");
    d.reload();
    d.await_depth("WORK", 5);
}

#[test]
fn a_reload_that_takes_more_members_learns_of_them() {
    let (mut agents, _net) = cluster([0, 0, 0, 1], "members = \"*\"");
    agents[2].edit("members = \"*\"", "members = \"C\"");
    for agent in agents.iter_mut() {
        agent.start();
    }
    until("all is told", || agents[..2].iter().all(|agent| members(agent).len() == 4));
    for agent in &agents[..2] {
        await_sent(agent);
    }
    agents[2].sh("put WORK x").fails(1, &["unknown_queue"]);
    agents[2].edit("members = \"C\"", "members = \"*\"");
    agents[2].reload();
    until("it knows D", || agents[2].sh("put WORK x").code == Some(0));
}

#[test]
fn an_atomic_put_passes_over_a_host_that_it_has_filled() {
    let (mut agents, _net) = cluster([1, 1], NEVER_REROUTE);
    agents[0].add_keys("WORK", "max_depth = 5");
    start_cluster(&mut agents);
    agents[0].feed(&["put", "WORK", "--lines", "--atomic"], numbered_lines(0..20).as_bytes()).ok();
    agents[1].await_depth("WORK", 15);
}

#[test]
fn news_does_not_pile_up_for_a_dead_member_and_reaches_it_later() {
    let (mut agents, mut net) = cluster([0, 0, 1, 0], REROUTE_SOON);
    start_cluster(&mut agents);
    let [a, b, c, d] = &mut agents;
    for agent in [b, &mut *d] {
        agent.stop();
    }
    c.sh("cluster suspend").ok();
    until("D is given up on", || member(a, "D")["unreachable"] == true);
    let waiting = member(a, "D")["waiting"].clone();
    c.sh("cluster drain --wait 0s");
    until("A has the news", || member(a, "C")["state"] == "draining");
    assert_eq!(member(a, "D")["waiting"], waiting);
    a.restart();
    // D gets a wrong address for A, so it cannot ask for the news.
    d.edit(&format!("A=127.0.0.1:{}", a.port), &format!("A=127.0.0.1:{}", net.spare_port()));
    d.start();
    until("D has the news", || member(d, "C")["state"] == "draining");
}

#[test]
fn missed_news_reaches_a_member_for_which_nothing_waits_any_more() {
    let (mut agents, mut net) = cluster([0, 0, 1, 0], REROUTE_SOON);
    start_cluster(&mut agents);
    await_sent(&agents[0]);
    let [a, b, c, d] = &mut agents;
    for agent in [b, &mut *d] {
        agent.stop();
    }
    until("it is missed", || a.status_row("channels", "ALL.D")["state"] != "running");
    a.sh("put INBOX@D cleared").ok();
    until("D is given up on", || member(a, "D")["unreachable"] == true);
    c.sh("cluster suspend").ok();
    until("A has the news", || member(a, "C")["state"] == "suspended");
    a.sh("queue clear SYSTEM.CLUSTER.D --all").ok();
    // D gets a wrong address for A, so it cannot ask for the news.
    d.edit(&format!("A=127.0.0.1:{}", a.port), &format!("A=127.0.0.1:{}", net.spare_port()));
    d.start();
    until("D has the news", || member(d, "C")["state"] == "suspended");
}

#[test]
fn a_removed_member_learns_of_it_from_a_repository_that_it_had_not_named() {
    let (mut agents, _net) = cluster([0, 0, 1], NEVER_REROUTE);
    let [a, b] = [0, 1]
        .map(|index| format!("\"{}=127.0.0.1:{}\"", agents[index].name(), agents[index].port));
    agents[2].edit(&format!("{a}, {b}"), &a);
    start_cluster(&mut agents);
    agents[2].stop();
    agents[0].stop();
    agents[1].sh("cluster remove C").ok();
    agents[2].edit(&a, &b);
    agents[2].start();
    until("it has the news", || member(&agents[2], "C")["state"] == "removed");
}

#[test]
fn mistakes_in_the_table_are_named() {
    let ([a, _], _net) = cluster([1, 0], "");
    let good = a.config();
    for (from, to, cause) in [
        (
            "address = \"127.0.0.1",
            "address = \"0.0.0.0",
            "other members cannot connect to the address",
        ),
        ("\"B=", "\"", "expected NAME=HOST:PORT"),
        ("\"A=", "\"a=", "differ only in letter case"),
        ("cluster = true", "", "`weight` applies only to a queue that is offered to a cluster"),
        ("name = \"WORK\"", "name = \"DLQ\"", "stores this agent's dead letters"),
        (
            "name = \"WORK\"",
            "name = \"SYSTEM.CLUSTER.B\"",
            "reserved for queues that the agent creates",
        ),
        ("listen =", "# listen =", "does not listen"),
        ("reconnect_max", "start", "unknown key `start`"),
    ] {
        a.edit(from, to);
        a.sh("check").fails(2, &[cause]);
        a.replace_config(&good);
    }
}

#[test]
fn each_file_for_a_clustered_queue_arrives_whole_at_one_member() {
    let (mut agents, _net) = cluster([0, 1, 1], NEVER_REROUTE);
    for host in &agents[1..] {
        host.append("[[folder]]\nreceive = 'WORK'\ninto = 'inbox'");
    }
    start_cluster(&mut agents);
    let content = random_bytes(1, 600_000);
    for number in 0..4 {
        let name = format!("file{number}");
        std::fs::write(agents[0].dir.join(&name), &content).unwrap();
        agents[0].sh(&format!("file send {name} --to WORK --wait")).ok();
        let copies =
            agents.iter().flat_map(|host| std::fs::read(host.dir.join("inbox").join(&name)));
        assert!(copies.collect::<Vec<_>>() == [&content[..]]);
    }
}

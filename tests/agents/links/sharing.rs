//! Tests of one slow or paused peer among others.

use super::*;

#[test]
fn paused_partners_give_their_share_back_and_lose_nothing() {
    let ([mut hub], mut net) = Net::new(["HUB"]);
    let mut shops: Vec<_> = (0..6).map(|n| net.add(&format!("SHOP{n}"))).collect();
    for shop in &shops {
        hub.add_queue(&shop.name(), "max_depth = 1");
        shop.link_to(&hub, "", "");
    }
    hub.start();
    let lines = numbered_lines(1..=2000);
    for (n, shop) in shops.iter_mut().enumerate() {
        shop.start();
        let to = format!("{}@HUB", shop.name());
        let mut arguments = vec!["put", &to, "--lines"];
        if n % 2 == 1 {
            arguments.push("--non-persistent");
        }
        shop.feed(&arguments, lines.as_bytes()).ok();
    }
    let channel = |shop: &Agent| shop.status()["channels"][0].clone();
    let is_paused = |shop: &Agent| channel(shop)["state"] == "paused";
    until("every shop is paused", || shops.iter().all(is_paused));
    until("at most four shops hold a share of the hub's memory", || {
        shops.iter().filter(|shop| channel(shop)["in_doubt"].as_u64() > Some(64)).count() <= 4
    });

    hub.replace_config(&hub.config().replace("max_depth = 1", ""));
    hub.reload();
    for shop in &shops {
        shop.await_depth("HUB", 0);
        assert!(hub.sh(&format!("get {} --all --lines", shop.name())).text() == lines);
        assert_eq!(channel(shop)["reconnections"], 0);
    }
}

#[test]
fn a_remote_command_writes_messages_as_they_arrive_and_a_cut_loses_none() {
    let ([mut london], net) = Net::new(["LONDON"]);
    london.append(
        "[[channel]]\nname = \"CLIENTS\"\ntype = \"client\"\n[[access]]\nuser = \"app\"\nget = \"*\"",
    );
    london.start();
    let line =
        Line::to(london.port, LineState { cut_after: Some(100_000), ..LineState::default() });
    let site = format!("LONDON=127.0.0.1:{}", line.port);
    xmitq(net.dir.path(), &["client", "new", "app", &site], b"").ok();
    let app = Agent::new(net.dir.path().join("app"), line.port);
    let lines: String = (0..1000).map(|n| format!("{n:01000}\n")).collect();
    london.feed(&["put", "INBOX", "--lines"], lines.as_bytes()).ok();

    // Far less crosses before the cut than would fill one batch from an agent on the same host.
    let [browsed, got] = ["browse", "get"].map(|command| {
        let result = app.sh(&format!("{command} INBOX --all --lines"));
        assert_ne!(result.code, Some(0));
        String::from_utf8(result.stdout).unwrap()
    });
    assert!(!browsed.is_empty() && lines.starts_with(&browsed));
    assert!(!got.is_empty() && lines.starts_with(&got));
    until("the leases have ended", || london.queue("INBOX")["consumers"] == 0);
    let rest = london.sh("get INBOX --all --lines").text();
    assert!(lines.ends_with(&rest) && got.len() + rest.len() >= lines.len());
}

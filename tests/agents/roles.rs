//! Tests that a user's certificate cannot serve as an agent's.

use crate::support::*;
use rcgen::{CertificateParams, DnType, Issuer, KeyPair};
use std::fs;

const PKI: &str = "tls = false\nsecurity_exit = { name = 'pki', ca_file = 'certs/ca.pem', ";

/// Gives the agent a new certificate from the net's CA. Its organisational unit, if it has one,
/// states its role.
fn reissue(net: &Net, agent: &Agent, unit: Option<&str>) {
    let read = |file| fs::read_to_string(net.dir.path().join(file)).unwrap();
    let key = KeyPair::from_pem(&read("ca.key")).unwrap();
    let issuer = Issuer::from_ca_cert_pem(&read("ca.pem"), key).unwrap();
    let mut params = CertificateParams::default();
    let key = KeyPair::generate().unwrap();
    params.distinguished_name.push(DnType::CommonName, agent.name());
    if let Some(unit) = unit {
        params.distinguished_name.push(DnType::OrganizationalUnitName, unit);
    }
    let stem = agent.dir.join("certs").join(agent.name().to_lowercase());
    fs::write(stem.with_extension("pem"), params.signed_by(&key, &issuer).unwrap().pem()).unwrap();
    fs::write(stem.with_extension("key"), key.serialize_pem()).unwrap();
}

/// Makes HUB and APP. APP connects to HUB, whose receiver accepts any partner. HUB also has a user
/// named APP.
fn open_hub(uses_pki: bool) -> (Agent, Agent, Net) {
    let ([hub, app], net) = Net::new(["HUB", "APP"]);
    let keys = |stem| {
        if uses_pki {
            format!("{PKI}cert_file = 'certs/{stem}.pem', key_file = 'certs/{stem}.key' }}")
        } else {
            String::new()
        }
    };
    app.link_to(&hub, &keys("app"), &keys("hub"));
    hub.edit("partner = \"APP\"", "partner = \"*\"");
    hub.append("[[access]]\nuser = 'APP'");
    (hub, app, net)
}

#[test]
fn the_certificate_of_client_new_is_refused_as_an_agents() {
    for uses_pki in [false, true] {
        let (mut hub, mut app, net) = open_hub(uses_pki);
        hub.edit("partner = \"*\"", "partner = \"APP\"");
        xmitq(net.dir.path(), &["client", "new", "APP", "HUB=localhost:1", "--out", "user"], b"")
            .ok();
        for file in ["certs/app.pem", "certs/app.key"] {
            fs::copy(net.dir.path().join("user").join(file), app.dir.join(file)).unwrap();
        }
        if !uses_pki {
            app.sh("check").fails(2, &["is a user certificate"]);
        }
        start_all([&mut hub, &mut app]);
        app.sh("put INBOX@HUB a").ok();
        app.sh("channel ping APP.TO.HUB").fails(1, &["was issued to the user [APP]"]);
        assert_eq!(hub.depth("INBOX"), 0);
    }
}

#[test]
fn a_user_cannot_accept_connections_as_an_agent() {
    let (mut hub, mut app, net) = open_hub(false);
    reissue(&net, &hub, Some("xmitq user"));
    start_all([&mut hub, &mut app]);
    app.sh("channel ping APP.TO.HUB").fails(1, &["was issued to the user [HUB]"]);
}

#[test]
fn a_certificate_with_no_role_is_refused_only_as_a_user_that_a_wildcard_admits() {
    for uses_pki in [false, true] {
        let (mut hub, mut app, net) = open_hub(uses_pki);
        start_all([&mut hub, &mut app]);
        app.sh("channel ping APP.TO.HUB").ok();
        reissue(&net, &app, None);
        app.restart();
        app.sh("channel ping APP.TO.HUB")
            .fails(1, &["does not say whether it is for an agent or a user"]);
        for (from, to) in [("\"*\"", "[\"APP\", \"*\"]"), ("user = 'APP'", "user = 'other'")] {
            let before = hub.config();
            hub.edit(from, to);
            hub.reload();
            app.sh("channel ping APP.TO.HUB").ok();
            hub.replace_config(&before);
        }
    }
}

//! Tests with certificates from a company's own CA.

use crate::support::*;
use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, CertifiedIssuer, DnType,
    IsCa, KeyIdMethod, KeyPair, RevokedCertParams,
};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use time::{Duration, OffsetDateTime};

struct Company {
    ca: CertifiedIssuer<'static, KeyPair>,
    name: &'static str,
}

impl Company {
    /// Makes a CA, and gives each agent its certificate as `NAME.pem`.
    fn new(name: &'static str, pair: &Pair) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, name);
        let ca = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        for agent in [&pair.london, &pair.paris] {
            fs::write(agent.dir.join(format!("{name}.pem")), ca.pem()).unwrap();
        }
        Self { ca, name }
    }

    /// Writes `STEM.pem` and `STEM.key`. The certificate's serial number is its host name.
    fn issue(&self, agent: &Agent, stem: &str, host: &str, days: i64) {
        let mut params = CertificateParams::new([host.into()]).unwrap();
        let key = KeyPair::generate().unwrap();
        params.distinguished_name.push(DnType::CommonName, "queue manager");
        params.distinguished_name.push(DnType::OrganizationName, format!("{}, Inc.", self.name));
        params.serial_number = Some(host.as_bytes().to_vec().into());
        params.not_after = OffsetDateTime::now_utc() + Duration::days(days);
        fs::write(
            agent.dir.join(format!("{stem}.pem")),
            params.signed_by(&key, &self.ca).unwrap().pem(),
        )
        .unwrap();
        fs::write(agent.dir.join(format!("{stem}.key")), key.serialize_pem()).unwrap();
    }

    /// Writes `list.crl`, which revokes the certificate of this host.
    fn revoke(&self, agent: &Agent, host: &str, days_to_update: i64) {
        let now = OffsetDateTime::now_utc();
        let revoked = RevokedCertParams {
            serial_number: host.as_bytes().to_vec().into(),
            revocation_time: now,
            reason_code: None,
            invalidity_date: None,
        };
        let list = CertificateRevocationListParams {
            this_update: now - Duration::days(9),
            next_update: now + Duration::days(days_to_update),
            crl_number: ((100 + days_to_update) as u64).into(),
            issuing_distribution_point: None,
            revoked_certs: vec![revoked],
            key_identifier_method: KeyIdMethod::Sha256,
        };
        fs::write(agent.dir.join("list.crl"), list.signed_by(&self.ca).unwrap().pem().unwrap())
            .unwrap();
    }
}

#[test]
fn a_partner_is_known_by_a_host_name_or_a_subject_from_any_of_several_cas() {
    let pair = Pair::new();
    Company::new("Acme", &pair).issue(&pair.paris, "certs/paris", "mq.acme.example", 400);
    pair.london.edit("ca = \"certs/ca.pem\"", "ca = [\"certs/ca.pem\", \"Acme.pem\"]");
    assert_has(&pair.paris.sh("check").ok().stderr, &["each partner must set `partner_cert_name`"]);
    pair.london.add_keys(RETURN_CHANNEL, "partner_cert_name = 'cn=Queue Manager, O=Acme\\, Inc.'");
    pair.london.add_keys(CHANNEL, "partner_cert_name = 'O=Acme'");
    let pair = pair.started();
    pair.london.await_state(
        "retrying",
        &["the subject CN=queue manager, O=Acme\\, Inc.", "expects O=Acme on"],
    );
    pair.london.edit("'O=Acme'", "[\"old.example\", \"MQ.*.example\"]");
    pair.london.reload();
    for agent in [&pair.london, &pair.paris] {
        agent.await_healthy();
    }
    pair.london.edit("\"MQ.*.example\"", "'O = \"Acme, Inc.\", CN = queue manager'");
    pair.london.reload();
    pair.london.sh(&format!("channel ping {CHANNEL}")).ok();
}

#[test]
fn a_channel_has_certificates_of_its_own_at_both_ends_and_the_others_keep_theirs() {
    let own = "tls = { cert = \"own.pem\", key = \"own.key\", ca = \"Bank.pem\" }";
    let pair = Pair::with("", own);
    let bank = Company::new("Bank", &pair);
    bank.issue(&pair.london, "own", "LONDON", 400);
    bank.issue(&pair.paris, "own", "PARIS", 400);
    let pair = pair.started();
    pair.london.await_state("retrying", &["the other end's certificate is not signed by a CA"]);
    pair.paris.sh("put INBOX@LONDON a").ok();
    assert_eq!(pair.london.next("INBOX")["body"], "a");
    pair.london.add_keys(CHANNEL, "tls = { ca = \"Bank.pem\" }");
    pair.london.reload();
    pair.london.await_state("retrying", &["does not trust this end's certificate"]);
    pair.london.edit("tls = { ca = \"Bank.pem\" }", own);
    assert!(!pair.london.reload().contains(RETURN_CHANNEL));
    pair.send("b\n");
    pair.assert_delivered("b\n");
    pair.london.edit(CHANNEL, "SLIP");
    pair.london.reload();
    pair.paris.await_log("the other end asked for channel SLIP");
}

#[test]
fn a_revoked_certificate_is_cut_off_at_a_reload_whether_it_connects_or_accepts() {
    let pair = Pair::new();
    let acme = Company::new("Acme", &pair);
    acme.issue(&pair.paris, "certs/paris", "PARIS", 400);
    acme.revoke(&pair.london, "ROME", -1);
    pair.london
        .edit("ca = \"certs/ca.pem\"", "ca = [\"certs/ca.pem\", \"Acme.pem\"]\ncrl = \"list.crl\"");
    let pair = pair.started();
    pair.paris.await_healthy();
    assert_has(&pair.london.status()["warnings"].to_string(), &["was due for an update"]);
    std::fs::rename(pair.london.dir.join("list.crl"), pair.london.dir.join("older.crl")).unwrap();
    pair.london.edit("crl = \"list.crl\"", "crl = [\"older.crl\", \"list.crl\"]");
    acme.revoke(&pair.london, "PARIS", 7);
    pair.london.reload();
    assert_eq!(pair.london.status()["warnings"].to_string(), "[]");
    pair.london.await_state("retrying", &["the other end's certificate is revoked"]);
    until("PARIS is told", || {
        pair.paris.status_row("channels", RETURN_CHANNEL)["reason"]
            .to_string()
            .contains("reports that this end's certificate is revoked")
    });
    fs::write(pair.london.dir.join("list.crl"), "cut short").unwrap();
    pair.london.sh("reload").fails(2, &["list.crl does not contain a valid revocation list"]);
}

#[test]
fn every_list_of_a_joined_file_counts_or_the_file_is_refused() {
    let pair = Pair::new();
    let other = Company::new("Other", &pair);
    let acme = Company::new("Acme", &pair);
    acme.issue(&pair.paris, "certs/paris", "PARIS", 400);
    let path = pair.london.dir.join("list.crl");
    let [first, second] = [other, acme].map(|company| {
        company.revoke(&pair.london, "PARIS", 7);
        fs::read_to_string(&path).unwrap()
    });
    pair.london
        .edit("ca = \"certs/ca.pem\"", "ca = ['certs/ca.pem', 'Acme.pem']\ncrl = 'list.crl'");
    fs::write(&path, &first).unwrap();
    assert_has(
        &pair.london.sh("check").ok().stderr,
        &["list in `crl` from issuer CN=Other is not from any CA"],
    );
    let pair = pair.started();
    for joined in [
        format!("{}{second}", first.trim_end()),
        format!("\u{feff}{first}\u{feff}{second}").replace('\n', "\r\n"),
        format!("{first}\n  {second}"),
    ] {
        fs::write(&path, joined).unwrap();
        pair.london.reload();
        pair.london.sh(&format!("channel ping {CHANNEL}")).fails(1, &["is revoked", "O=Acme"]);
    }
    for broken in [&second[20..], &second[..second.len() - 40], "0\u{1}\0"] {
        fs::write(&path, format!("{first}{broken}")).unwrap();
        pair.london.sh("check").fails(2, &["does not contain a valid revocation list"]);
    }
}

#[test]
fn the_exit_pki_refuses_what_the_lists_of_tls_revoke() {
    let keys = |stem| {
        format!(
            "tls = false\nsecurity_exit = {{ name = 'pki', cert_file = 'certs/{stem}.pem', \
             key_file = 'certs/{stem}.key', ca_file = ['certs/ca.pem', 'Acme.pem'] }}"
        )
    };
    let pair = Pair::with(&keys("london"), &keys("paris"));
    let acme = Company::new("Acme", &pair);
    acme.issue(&pair.london, "certs/london", "LONDON", 400);
    acme.revoke(&pair.paris, "ROME", 7);
    pair.paris.edit("ca = \"certs/ca.pem\"", "ca = 'certs/ca.pem'\ncrl = 'list.crl'");
    let pair = pair.started();
    pair.london.await_state("running", &[]);
    acme.revoke(&pair.paris, "LONDON", 8);
    pair.paris.reload();
    pair.london.await_state("retrying", &["is revoked", "O=Acme"]);
}

#[test]
fn a_common_name_is_no_host_name_beside_dns_names() {
    let pair = Pair::new();
    Company::new("Acme", &pair).issue(&pair.paris, "certs/paris", "mq.acme.example", 400);
    pair.london.edit("ca = \"certs/ca.pem\"", "ca = ['certs/ca.pem', 'Acme.pem']");
    pair.london.add_keys(CHANNEL, "partner_cert_name = 'queue manager'");
    pair.started().london.await_state("retrying", &["has the host name [mq.acme.example]"]);
}

#[test]
fn check_refuses_a_key_that_every_user_can_read() {
    let pair = Pair::with(&format!("message_exits = [{}]", exit_with_key("sign", "k.key")), "");
    let london = &pair.london;
    london.new_key("k", "ed25519");
    let set_mode = |path: &std::path::Path, mode| {
        fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
    };
    for folder in [pair.dir.path(), &london.dir, &london.dir.join("certs")] {
        set_mode(folder, 0o755);
    }
    for key in ["certs/london.key", "k.key"] {
        set_mode(&london.dir.join(key), 0o644);
        london.sh("check").fails(2, &[key, "chmod"]);
        set_mode(&london.dir.join(key), 0o640);
        london.sh("check").ok();
    }
}

#[test]
fn an_expiry_is_announced_thirty_days_ahead_and_an_expired_partner_is_refused() {
    let pair = Pair::new();
    let acme = Company::new("Acme", &pair);
    pair.london.edit("ca = \"certs/ca.pem\"", "ca = [\"certs/ca.pem\", \"Acme.pem\"]");
    acme.issue(&pair.paris, "certs/paris", "PARIS", 31);
    assert!(!pair.paris.sh("check").ok().stderr.contains("expires"));
    // A warning rounds the time down, and just under 29 days will be left.
    acme.issue(&pair.paris, "certs/paris", "PARIS", 29);
    assert_has(&pair.paris.sh("check").ok().stderr, &["certs/paris.pem expires in 28 days"]);
    let mut pair = pair.started();
    for (agent, warning) in [
        (&pair.paris, "certs/paris.pem expires in 28 days"),
        (&pair.london, "partner PARIS expires in 28 days"),
    ] {
        agent.await_log(warning);
        assert_has(&agent.status()["warnings"].to_string(), &[warning]);
    }
    acme.issue(&pair.paris, "certs/paris", "PARIS", -1);
    pair.paris.restart();
    pair.london.await_state("retrying", &["certificate has expired"]);
}

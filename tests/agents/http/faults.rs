//! Tests of what clients are told while the store fails or hangs.

use super::*;
use std::fs;
use std::io::Write;

const INBOX: &str = "/v1/queues/INBOX/messages";

fn start_with_preload(library: &str, keys: &str) -> (Agent, Http, Net) {
    let ([mut london], mut net) = Net::new(["LONDON"]);
    let http = add_listener(&london, &mut net, &format!("anonymous = 'app'\n{keys}"));
    london.preload(library);
    london.start();
    (london, http, net)
}

#[test]
fn a_store_that_goes_away_is_waited_for_and_not_recreated() {
    let (london, http, _net) = start_with_preload("unsynced", "");
    let [data, away, fault] = ["data", "away", "unsynced"].map(|name| london.dir.join(name));
    http.post_body(INBOX, "kept").assert_status(201);
    fs::write(&fault, "").unwrap();
    http.post_body(INBOX, "perhaps").assert_refused(
        503,
        "outcome_unknown",
        "may or may not have taken effect",
    );
    fs::rename(&data, &away).and_then(|()| fs::create_dir(&data)).unwrap();
    fs::remove_file(&fault).unwrap();
    until("it is missed", || http.get("/v1/status").text.contains("the store is no longer in"));
    http.post_body(INBOX, "no").assert_refused(503, "store_unavailable", "mounted");
    http.get("/readyz").assert_refused(503, "store_unavailable", "status");
    http.get("/healthz").assert_status(200);
    assert_eq!(http.metric("xmitq_store_open"), 0.0);
    assert!(!data.join("store.db").exists());

    fs::remove_dir_all(&data).and_then(|()| fs::rename(&away, &data)).unwrap();
    until("it is back", || http.get("/readyz").status == 200);
    assert_eq!(http.get(INBOX).messages()[0]["body"], "kept");
}

#[test]
fn a_client_that_hangs_up_counts_until_the_store_has_taken_its_put() {
    let (london, http, _net) = start_with_preload("stalled", "max_connections = 1");
    fs::write(london.dir.join("stalled"), "").unwrap();
    let mut impatient = http.send_head(&format!("POST {INBOX}"), 5);
    impatient.write_all(b"first").unwrap();
    until("the store hangs", || london.dir.join("waiting").exists());
    drop(impatient);
    http.get("/readyz").assert_refused(503, "store_unavailable", "is not responding");
    http.post_body(INBOX, "again").assert_refused(503, "unavailable", "max_connections");
    fs::remove_file(london.dir.join("stalled")).unwrap();
    until("there is room", || http.get("/v1/user").status == 200);
    assert_eq!(bodies(&london.get_all("INBOX")), ["first"]);
}

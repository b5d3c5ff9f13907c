//! Tests of files that go through hops, exits, lists and clusters.

use super::*;

#[test]
fn a_file_crosses_a_relay_sealed_and_only_a_trusted_relay_names_its_origin() {
    let ([mut a, mut b, mut c], _net) = Net::new(["A", "B", "C"]);
    a.new_key("shared", "secret");
    fs::copy(a.dir.join("shared.key"), c.dir.join("shared.key")).unwrap();
    let exits = format!("message_exits = ['compress', {}]", exit_with_key("encrypt", "shared.key"));
    a.link_to(&b, &exits, "allow_queues = ['FILES@C', 'MANY@C']");
    b.link_to(&c, "max_message_size = '100KiB'", &format!("allow_queues = ['*']\n{exits}"));
    c.link_to(&b, "", "");
    b.link_to(&a, "", "allow_queues = ['INBOX']");
    a.add_route("C", "B");
    c.add_route("A", "B");
    c.add_queue("MANY", "type = 'alias'\ntarget = ['FILES', 'INBOX']");
    c.add_inbox("inbox/{from}", "");
    start_all([&mut a, &mut b]);
    let content = random_bytes(1, 1 << 20);
    a.place("SECRET-NAME", "small");
    a.place("large", &content);

    a.sh("file send SECRET-NAME --to FILES@C").ok();
    b.await_depth("C", 1);
    assert!(!b.store_contains("SECRET-NAME"));
    c.start();
    c.await_names("inbox", &["B/SECRET-NAME"]);
    c.append("relays = 'B'");
    c.reload();
    a.sh("file send large --to FILES@C --wait").ok();
    assert!(c.read("inbox/A/large") == content);
    a.sh("file send large --to MANY@C --wait").fails(1, &["MANY@C stands for several queues"]);
    assert_eq!(c.depth("INBOX"), 0);
}

#[test]
fn a_missing_return_route_is_reported_and_mended_without_a_second_copy() {
    let ([mut a, mut b], _net) = Net::new(["A", "B"]);
    a.link_to(&b, "", "");
    a.add_outbox("FILES@B", "");
    b.add_inbox("inbox", "");
    a.place("outbox/file", "once");
    start_all([&mut b, &mut a]);
    b.await_warning(&["cannot confirm the files from A", "no route to SYSTEM.FILE.RECEIPTS@A"]);
    a.await_warning(&["receipts cannot get back from B to A", "no transmission queue A"]);
    assert_eq!(a.names_in("outbox"), ["file"]);
    fs::remove_file(b.dir.join("inbox/file")).unwrap();

    b.link_to(&a, "", "");
    a.reload();
    b.reload();
    a.await_names("outbox", &[]);
    assert_eq!(b.names_in("inbox"), [""; 0]);
    a.await_healthy();
    b.await_healthy();
}

#[test]
fn receipts_go_only_where_a_file_could_have_come_from() {
    let ([mut a, mut b, mut c], _net) = Net::new(["A", "B", "C"]);
    a.link_to(&b, "", "");
    b.link_to(&c, "", "");
    b.link_to(&a, "", "");
    c.link_to(&b, "", "allow_queues = ['FILES@ELSEWHERE']");
    a.add_route("C", "B");
    start_all([&mut c, &mut b, &mut a]);
    let put = |options: &[&str], len| {
        a.feed(&[&["put", "SYSTEM.FILE.RECEIPTS@C"], options].concat(), &vec![0; len]).ok();
    };
    put(&[], 10);
    b.await_dead_letters(1);
    b.edit("FILES@ELSEWHERE", "FILES@A");
    b.reload();
    put(&[], 100_000);
    put(&["--priority", "9"], 10);
    put(&[], 10);
    c.await_log("discarded a message on SYSTEM.FILE.RECEIPTS");
    assert_eq!(reasons(&b.await_dead_letters(3)), ["not_authorized"; 3]);
}

#[test]
fn a_corrected_address_takes_over_the_files_that_failed() {
    let pair = Pair::new();
    pair.london.add_outbox("INBOX@PARIS", "");
    pair.paris.add_inbox("inbox", "");
    pair.london.place("outbox/file", "");
    let pair = pair.started();
    pair.london.await_transfer("file", "failed", &["queue INBOX on PARIS is not for files"]);
    pair.london.sh("file send outbox/file --to INBOX").fails(1, &["is not for files"]);
    pair.london.edit("to = 'INBOX", "to = 'FILES");
    pair.london.reload();
    pair.london.await_names("outbox", &[]);
    assert_eq!(pair.paris.names_in("inbox"), ["file"]);
    assert_eq!(pair.paris.depth("INBOX"), 0);
    pair.paris.await_healthy();
}

/// Sends one file to a list of shops. The first shop is down, the second refuses the file, and the
/// transmission queue of the third holds only one message.
fn send_to_shops(count: usize) {
    let ([mut hq], mut net) = Net::new(["HQ"]);
    let mut shops: Vec<_> = (1..=count).map(|number| net.add(&format!("SHOP{number}"))).collect();
    for shop in &shops {
        hq.link_to(shop, "", "");
        shop.link_to(&hq, "", "");
        shop.add_inbox("inbox", "if_exists = 'refuse'");
    }
    let list: Vec<_> = shops.iter().map(|shop| format!("FILES@{}", shop.name())).collect();
    hq.add_queue("SHOPS", &format!("type = 'alias'\ntarget = {list:?}"));
    hq.add_keys("SHOP3", "max_depth = 1");
    hq.add_outbox("SHOPS", "");
    let obstacle = shops[1].place("inbox/prices", "old");
    shops[1..].iter_mut().for_each(Agent::start);
    hq.start();

    let prices = random_bytes(1, 2 << 20);
    let began = std::time::Instant::now();
    hq.place("outbox/prices", &prices);
    shops[3..].iter().for_each(|shop| shop.await_names("inbox", &["prices"]));
    println!("{} shops had the file after {:?}", count - 3, began.elapsed());
    shops[2].await_names("inbox", &["prices"]);
    hq.await_transfer("prices", "failed", &["SHOP2 cannot store the file"]);
    assert_eq!(hq.depth("SHOP1"), 4);
    fs::remove_file(obstacle).unwrap();
    hq.restart();
    until("only one shop is left", || {
        hq.transfers().iter().filter(|row| row["state"] == "done").count() == count - 1
    });
    assert_eq!(hq.names_in("outbox"), ["prices"]);

    shops[0].start();
    hq.await_names("outbox", &[]);
    for shop in &shops {
        assert!(shop.read("inbox/prices") == prices);
        assert_eq!((shop.names_in("inbox").len(), shop.file_count("received")), (1, 1));
    }
}

#[test]
fn no_destination_of_a_list_holds_up_another() {
    send_to_shops(4);
}

#[test]
#[ignore = "slow: run tests/disks"]
fn one_file_goes_to_twenty_shops() {
    send_to_shops(20);
}

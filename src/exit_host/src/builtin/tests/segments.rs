//! Tests of the built-ins as send and receive exits.

use super::*;

fn encrypting(dialled: bool, binding: u8) -> SegmentExits {
    segments(dialled, binding, &keyed("encrypt", "secret"))
}

#[test]
fn every_chain_gives_back_what_it_was_given_and_keeps_within_a_segment() {
    let encrypt = keyed("encrypt", "secret");
    let mut chains = vec![encrypt.clone(), format!("{encrypt}, {encrypt}")];
    for algorithm in ["deflate", "lz4", "zstd"] {
        let compress = format!("{{ name = 'compress', algorithm = '{algorithm}' }}");
        chains.extend([format!("{compress}, {encrypt}"), compress]);
    }
    for chain in chains {
        let mut sender = segments(true, 1, &chain);
        let mut receiver = segments(false, 1, &chain);
        let partner = Partner { binding: [1; 32], segment_size: 65536, ..Partner::default() };
        let room = sender.connected(&partner).unwrap();
        for len in [room, room - 1, 0, 1, 15, 16, 17] {
            for segment in [noise(len), vec![b'a'; len]] {
                let sent = run_segment(&mut sender, Hook::Send, &segment).unwrap();
                assert!(sent.len() <= 65536, "{chain}");
                assert!(
                    run_segment(&mut receiver, Hook::Receive, &sent).unwrap() == segment,
                    "{chain}"
                );
            }
        }
    }
}

#[test]
fn a_segment_that_inflates_past_the_agreed_size_is_refused() {
    for algorithm in ["deflate", "lz4", "zstd"] {
        let chain = format!("{{ name = 'compress', algorithm = '{algorithm}' }}");
        let bomb = run_segment(&mut segments(true, 1, &chain), Hook::Send, &[0; 65537]).unwrap();
        let reason =
            run_segment(&mut segments(false, 1, &chain), Hook::Receive, &bomb).unwrap_err();
        assert!(reason.contains("too long"), "{reason}");
    }
}

#[test]
fn a_segment_opens_only_unchanged_on_its_connection_and_in_its_direction() {
    let sealed = run_segment(&mut encrypting(true, 1), Hook::Send, b"hello").unwrap();
    let opens = |mut exits: SegmentExits, segment: &[u8]| {
        run_segment(&mut exits, Hook::Receive, segment).is_ok()
    };
    assert!(opens(encrypting(false, 1), &sealed));
    assert!(!opens(encrypting(false, 2), &sealed));
    assert!(!opens(encrypting(true, 1), &sealed));
    for at in 0..sealed.len() {
        let mut flipped = sealed.to_vec();
        flipped[at] ^= 1;
        assert!(
            !opens(encrypting(false, 1), &flipped) && !opens(encrypting(false, 1), &sealed[..at])
        );
    }
}

/// Under test, a key covers 1 MiB.
#[test]
fn both_ends_change_key_at_the_same_segment() {
    let mut sender = encrypting(true, 1);
    let mut receiver = encrypting(false, 1);
    let key: [u8; 32] = from_hex(KEY).try_into().unwrap();
    let secret = crypto::derive(&key, &[1; 32], &[b"xmitq encrypt segments 1\x01\x00"]);
    for count in 0..40u64 {
        let sealed = run_segment(&mut sender, Hook::Send, &[0; 65536 - 64]).unwrap();
        let cipher =
            crypto::Cipher::new(&crypto::derive(&secret, &[], &[&(count / 16 * 16).to_be_bytes()]));
        assert!(sealed.ends_with(&cipher.seal(count, &[], &mut [0; 65536 - 64])), "{count}");
        assert!(run_segment(&mut receiver, Hook::Receive, &sealed).is_ok());
    }
}

/// If both used the same key and nonce, the second exit would undo the first.
#[test]
fn encrypt_twice_in_a_list_uses_two_keys() {
    let encrypt = keyed("encrypt", "secret");
    let mut twice = segments(true, 1, &format!("{encrypt}, {encrypt}"));
    run_segment(&mut twice, Hook::Send, b"the first has the key ids").unwrap();
    let sealed = run_segment(&mut twice, Hook::Send, b"the salary").unwrap();
    assert!(!sealed.starts_with(b"the salary"));
}

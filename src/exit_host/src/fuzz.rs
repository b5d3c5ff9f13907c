//! Any bytes, as what exits are given: a partner's segment, message or token, a helper's answer, a key
//! or a library. Nothing may get through a keyed exit but what its partner has sealed.

use super::builtin::rig::*;
use super::helper::talk::Carried;
use super::*;
use std::sync::LazyLock;
use xmitq_core::message::{Content, Headers};

const BODY: &[u8] = &[b'a'; 2000];

#[derive(Clone, Copy)]
enum Way {
    Segments,
    Messages,
    Tokens,
}

struct Pair {
    way: Way,
    is_keyed: bool,
    sender: End,
    receiver: End,
}

static PAIRS: LazyLock<Vec<Pair>> = LazyLock::new(|| {
    let pair = |way, sender: &str, receiver: &str| {
        let end = |sends, exit| match way {
            Way::Segments => End::new(sends, &format!("send_receive_exits = [{exit}]")),
            Way::Messages => End::new(sends, &format!("message_exits = [{exit}]")),
            Way::Tokens => End::new(sends, &format!("security_exit = {exit}")),
        };
        Pair {
            way,
            is_keyed: sender.contains("key_file"),
            sender: end(true, sender),
            receiver: end(false, receiver),
        }
    };
    let mut all = Vec::new();
    for algorithm in ["deflate", "lz4", "zstd"] {
        let exit = format!("{{ name = 'compress', algorithm = '{algorithm}' }}");
        all.extend([pair(Way::Segments, &exit, &exit), pair(Way::Messages, &exit, "'compress'")]);
    }
    let alike = [
        (Way::Segments, keyed("encrypt", "secret")),
        (Way::Messages, keyed("encrypt", "secret")),
        (Way::Messages, keyed("encrypt", "x")),
        (Way::Messages, keyed("sign", "secret")),
        (Way::Messages, keyed("sign", "ed")),
        (Way::Messages, "{ name = 'convert', from = 'UTF-8', to = 'ISO-8859-1' }".into()),
        (Way::Tokens, keyed("auth", "secret")),
        (
            Way::Tokens,
            "{ name = 'pki', cert_file = 'cert', key_file = 'ed', ca_file = 'cert' }".into(),
        ),
    ];
    all.extend(alike.iter().map(|(way, exit)| pair(*way, exit, exit)));
    all
});

/// The first byte chooses the exit.
pub fn check(input: &[u8]) {
    let Some((&which, input)) = input.split_first() else { return };
    let bytes = Bytes::copy_from_slice(input);
    let Some(Pair { way, is_keyed, sender, receiver }) = PAIRS.get(usize::from(which)) else {
        let _ = (key::Key::parse(input), locate::inspect(input), Message::unpack(&bytes));
        return;
    };
    match way {
        Way::Segments => {
            if let Ok(opened) = pass(&mut receiver.segments(1), Hook::Receive, input) {
                assert!(opened.len() <= 65536 && (!is_keyed || opened == BODY));
            }
        }
        Way::Messages => {
            let Ok(content) = Content::decode(bytes) else { return };
            let call = ExitCall::Messages(vec![Message { content, ..message(b"") }]);
            let ExitReply::Messages(screening) = receiver.control(1).call(call) else {
                panic!("no verdict")
            };
            for passed in screening.verdicts.into_iter().flatten().filter(|_| *is_keyed) {
                assert_eq!(passed.unwrap().content.body(), BODY);
            }
        }
        Way::Tokens => {
            let mut answerer = receiver.control(1);
            token(&mut answerer, Bytes::new());
            assert_eq!(token(&mut answerer, bytes.clone()), None, "the challenge was new");
            token(&mut sender.control(1), bytes);
        }
    }
}

fn token(exits: &mut ControlExits, token: Bytes) -> Option<Bytes> {
    match exits.call(ExitCall::Security { turn: 1, token }) {
        ExitReply::Security(SecurityStep::Token { token, .. }) => Some(token),
        ExitReply::Close(_) => None,
        reply => panic!("{reply:?}"),
    }
}

pub fn specimens() -> Vec<Vec<u8>> {
    let sent = |Pair { way, sender, receiver, .. }: &Pair| match way {
        Way::Segments => pass(&mut sender.segments(1), Hook::Send, BODY).unwrap(),
        Way::Messages => {
            screen(&mut sender.control(1), &message(BODY)).unwrap().content.into_encoded()
        }
        Way::Tokens => {
            let challenge = token(&mut receiver.control(1), Bytes::new()).unwrap();
            token(&mut sender.control(1), challenge).unwrap()
        }
    };
    let item =
        Message { content: Content::new(&Headers::default(), b"hi").unwrap(), ..message(b"") };
    let others = [
        KEY.into(),
        private_pem(ED25519, KEY).into_bytes(),
        private_pem(X25519, KEY).into_bytes(),
        xmitq_core::wire::fuzz::encoded(|out| item.pack(out)).split_off(5),
        [&b"\x7fELF\x02\x01\x01"[..], &[0; 57]].concat(),
    ];
    let all = PAIRS.iter().map(|pair| sent(pair).to_vec()).chain(others);
    all.zip(0..).map(|(bytes, which)| [vec![which], bytes].concat()).collect()
}

#[test]
fn survives_mutations() {
    xmitq_testing::mutate(&specimens(), check);
}

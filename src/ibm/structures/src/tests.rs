//! Tests the layouts against the C headers, and the conversions by round trips.

use super::descriptor::{DataFormat, apply, describe};
use super::*;
use std::fmt::Write;
use std::process::Command;
use xmitq_core::message::{Envelope, Headers, Id};

#[test]
fn the_numbers_and_layouts_are_those_of_the_headers() {
    let mut source = String::from("#include <cmqec.h>\n");
    let mut check = |what: String| writeln!(source, "_Static_assert({what}, \"{what}\");").unwrap();
    for (name, value) in constants::NAMED {
        check(format!("{name} == {value}"));
    }
    for &(name, size, fields) in structures::LAYOUTS {
        let end = if name == "MQXQH" {
            "offsetof(MQXQH, MsgDesc)".into()
        } else {
            format!("sizeof({name})")
        };
        check(format!("{end} == {size}"));
        for (field, offset) in fields.iter().filter(|(field, _)| !field.starts_with('_')) {
            check(format!("offsetof({name}, {field}) == {offset}"));
        }
    }
    let file = tempfile::Builder::new().suffix(".c").tempfile().unwrap();
    std::fs::write(&file, source).unwrap();
    let mut cc = Command::new("cc");
    cc.args(["-fsyntax-only", concat!("-I", env!("CARGO_MANIFEST_DIR"), "/../../../mqi/include")]);
    let output = cc.arg(file.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn any_24_bytes_come_back_from_their_id_in_another_process() {
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..10_000 {
        let mut field = [0; 24];
        let len = random.usize(1..=24);
        field[..len].fill_with(|| if round % 2 == 0 { random.u8(1..) } else { random.u8(32..127) });
        if round % 5 == 0 {
            field[..8].copy_from_slice(random.choice([b"XMQ UUID", b"XMQ HASH"]).unwrap());
        }
        let id = Ids::default().decode(&field);
        assert_eq!(Ids::default().encode(id.as_ref()), field, "{id:?}");
    }
}

#[test]
fn an_id_that_is_too_long_is_restored_by_the_table_that_encoded_it() {
    let mut ids = Ids::default();
    let long = Id::from("ID:5c0e1a6e-8a2b-4c1f-9d55-0e6f1b7a9c11:1:1:1-42");
    for id in [long, 7.into(), vec![1, 2].into(), "é".into(), "".into(), b"text".repeat(6).into()]
    {
        let field = ids.encode(Some(&id));
        assert_eq!(ids.decode(&field), Some(id));
    }
    assert_eq!(ids.decode(&[0; 24]), None);
}

#[test]
fn a_descriptor_comes_back_from_its_message() {
    let mut ids = Ids::default();
    let mut headers = Headers::default();
    let before = describe(&Envelope::default(), &headers, &mut ids, 0);
    let mut after =
        MQMD { Report: 0x103, MsgType: 70_000, Feedback: 65_536, Priority: 9, ..before };
    after.MsgId = [1; 24];
    after.CorrelId = [b'c'; 24];
    after.GroupId = [3; 24];
    after.AccountingToken = [4; 32];
    after.MsgFlags = 0x18;
    after.MsgSeqNumber = 2;
    after.PutApplType = 28;
    after.ReplyToQ = Text::new("Q");
    after.ReplyToQMgr = Text::new("M");
    after.UserIdentifier = Text::new("u");
    after.PutDate = Text::new("20240229");
    after.PutTime = Text::new("23595999");
    for (ccsid, format) in
        [(1208, "MQSTR"), (37, "MQSTR"), (4711, "MQSTR"), (500, "OWN"), (819, ""), (1200, "MQSTR")]
    {
        after.set_data_format(DataFormat { encoding: 273, ccsid, format: Text::new(format) });
        apply(&before, &after, &mut headers, &ids).unwrap();
        let back = describe(&Envelope::default(), &headers, &mut ids, 0);
        assert_eq!(back.changed_fields(&after), [""; 0], "{ccsid}");
    }
}

#[test]
fn names_and_values_are_quoted_as_they_are_read() {
    let pairs = rfh::parse(r#"  a b "c d" "say ""hi""" e "" "#).unwrap();
    let expected = [("a", "b"), ("c d", "say \"hi\""), ("e", "")];
    assert_eq!(pairs, expected.map(|(name, value)| (name.into(), value.into())));
    assert_eq!(rfh::parse(&rfh::text(&pairs)).unwrap(), pairs);
    for invalid in ["a", "a \"b", "a \"b\"c"] {
        assert_eq!(rfh::parse(invalid).unwrap_err().0, MQRC_RFH_STRING_ERROR, "{invalid}");
    }
}

#[test]
fn a_mainframes_header_is_read_and_no_damage_to_it_panics() {
    let ebcdic =
        |text| "IBM500".parse::<xmitq_core::message::Charset>().unwrap().encode(text).unwrap();
    let numbers = [1, 36, 785, -2].map(i32::to_be_bytes).concat();
    let data = [ebcdic("RFH "), numbers, ebcdic("MQSTR   \0\0\0\0a b body")].concat();
    let data_format = DataFormat { encoding: 785, ccsid: 500, format: Text::new("MQHRF") };
    let (header, body) = rfh::Header::read(data_format, &data).unwrap();
    assert_eq!(header.data_format, DataFormat { format: Text::new("MQSTR"), ..data_format });
    assert_eq!((header.pairs, body), (vec![("a".into(), "b".into())], &ebcdic("body")[..]));
    for at in 0..data.len() {
        assert_eq!(rfh::Header::read(data_format, &data[..at]).is_ok(), at >= 36);
        let mut damaged = data.clone();
        damaged[at] ^= 0xff;
        assert!(rfh::Header::read(data_format, &damaged).is_err() || at >= 12);
    }
}

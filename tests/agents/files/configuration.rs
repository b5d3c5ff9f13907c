//! Tests of mistakes in `[[folder]]`.

use super::*;

#[test]
fn check_names_each_mistake_in_a_folder() {
    let pair = Pair::new();
    let original = pair.london.config();
    let send = "send = 'out'\nto = 'FILES@PARIS'\n";
    let receive = "receive = 'FILES'\ninto = 'in'\n";
    for (keys, explanation) in [
        ("into = 'in'".into(), "either `send` or `receive`"),
        ("send = 'out'".into(), "`to` is missing"),
        ("send = 'out'\nto = []".into(), "the list is empty"),
        ("send = 'out'\nto = 'FILES@PARSI'".into(), "did you mean PARIS?"),
        ("send = '.'\nto = 'FILES@PARIS'".into(), "contains the agent's own files"),
        ("send = 'certs/../certs'\nto = 'FILES@PARIS'".into(), "contains the agent's own files"),
        ("send = 'out/*.csv'\nto = 'FILES@PARIS'".into(), "use `pattern`"),
        (format!("{send}pattern = '*.{{csv,xml}}'"), "* is the only wildcard"),
        (format!("{send}move_to = 'out/'"), "contains the watched folder"),
        (format!("{send}if_exists = 'replace'"), "does not apply to a folder that sends"),
        (format!("{send}[[folder]]\nsend = 'out/sub'\nto = 'INBOX'"), "may send the same files"),
        ("send = 'out'\nto = 'INBOX'".into(), "which no folder receives"),
        (format!("send = 'in'\nto = 'FILES'\n[[folder]]\n{receive}"), "would come back"),
        ("receive = 'FILES'\ninto = 'exits'".into(), "contains the agent's own files"),
        ("receive = 'FILES'\ninto = '{from}'".into(), "below a fixed folder"),
        ("receive = 'FILES'\ninto = 'in/{partner}'".into(), "the only placeholder is {from}"),
        ("receive = 'DLQ'\ninto = 'in'".into(), "uses it for something else"),
        ("receive = 'PARIS'\ninto = 'in'".into(), "not a local queue"),
        ("receive = 'SYSTEM.FILE.RECEIPTS'\ninto = 'in'".into(), "is reserved"),
        (format!("{receive}mode = 640"), "octal permissions in quotes"),
        (format!("{receive}mode = '4755'"), "octal permissions in quotes"),
        (format!("{receive}[[folder]]\n{receive}"), "already receives from it"),
    ] {
        let keys: String = keys;
        pair.london.replace_config(&format!("{original}\n[[folder]]\n{keys}\n"));
        pair.london.sh("check").fails(2, &[explanation]);
    }
    let both = format!("[[folder]]\n{send}pattern = '*.csv'\n[[folder]]\n{send}pattern = '*.xml'");
    pair.london.replace_config(&format!("{original}\n{both}\n"));
    pair.london.sh("check").ok();
}

//! One copy in memory of a publication that wakes many subscribers at once.

use xmitq_core::message::Content;

/// A shorter one takes little more than its reader does.
const LONG: usize = 16 << 10;

/// The long contents that have been handed out in one turn.
#[derive(Default)]
pub struct Contents(Vec<Content>);

impl Contents {
    pub fn share(&mut self, content: &mut Content) {
        if content.encoded().len() < LONG {
            return;
        }
        // Unlike ones differ in their length or their first bytes, which hold the id.
        match self.0.iter().find(|known| *known == content) {
            Some(known) => content.clone_from(known),
            None => self.0.push(content.clone()),
        }
    }
}

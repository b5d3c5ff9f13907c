//! Keeping one copy in memory of a publication that wakes many subscribers at once.

use xmitq_core::message::Content;

/// A shorter content is not worth sharing, since it takes little more memory than its reader does.
const MIN_SHARED_BYTES: usize = 16 << 10;

/// The long contents that have been handed out in one turn.
#[derive(Default)]
pub struct SharedContents(Vec<Content>);

impl SharedContents {
    /// Replaces the content with an equal one that has been handed out already, if there is one.
    pub fn share(&mut self, content: &mut Content) {
        if content.encoded().len() < MIN_SHARED_BYTES {
            return;
        }
        // Comparing is cheap: contents differ in their length or in their first bytes, the id.
        match self.0.iter().find(|known| *known == content) {
            Some(known) => content.clone_from(known),
            None => self.0.push(content.clone()),
        }
    }
}

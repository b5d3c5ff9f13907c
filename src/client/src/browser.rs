//! Looking through a queue without taking from it.

use super::Received;
use super::error::{Error, Result};
use super::link::Link;
use xmitq_core::wire::command::{Browse, Command, Delivery, Reply};

/// Shows messages in the order of their queue, those that others hold too.
pub struct Browser {
    link: Link,
    /// None after the end.
    next: Option<Browse>,
    page: std::vec::IntoIter<Delivery>,
}

impl Browser {
    #[doc(hidden)]
    pub fn new(link: &Link, browse: Browse) -> Self {
        Self { link: link.clone(), next: Some(browse), page: Vec::new().into_iter() }
    }

    /// None at the end of the queue.
    pub async fn next(&mut self) -> Result<Option<Received>> {
        if self.page.len() == 0 {
            self.page = self.next_page(usize::MAX).await?.into_iter();
        }
        Ok(self.page.next().map(|delivery| Received::of(&delivery.message)))
    }

    /// Empty only at the end.
    #[doc(hidden)]
    pub async fn next_page(&mut self, max: usize) -> Result<Vec<Delivery>> {
        while let Some(browse) = &self.next {
            let browse = Browse { max: browse.max.min(max), ..browse.clone() };
            let (Reply::Browsed(cursor), page) =
                self.link.ask([Command::Browse(browse.into())]).await?
            else {
                return Err(Error::garbled());
            };
            self.next =
                self.next.take().zip(cursor).map(|(browse, cursor)| Browse { cursor, ..browse });
            if !page.is_empty() {
                return Ok(page);
            }
        }
        Ok(Vec::new())
    }
}

//! Reading a queue's messages without removing them.

use crate::batch_sizer::BatchSizer;
use crate::delivery::Received;
use crate::error::{Error, Result};
use crate::link::Link;
use std::fmt;
use xmitq_core::wire::command::{Browse, Command, Delivery, Reply};

/// Returns messages in the order of their queue, including those that consumers hold.
pub struct Browser {
    link: Link,
    /// The request for the next page, until the last page has been fetched.
    next_request: Option<Browse>,
    page: std::vec::IntoIter<Delivery>,
    sizer: BatchSizer,
}

impl Browser {
    #[doc(hidden)]
    pub fn new(link: &Link, browse: Browse) -> Self {
        Self {
            link: link.clone(),
            next_request: Some(browse),
            page: Vec::new().into_iter(),
            sizer: link.batch_sizer(),
        }
    }

    /// Returns the next message, or `None` at the end of the queue.
    pub async fn next(&mut self) -> Result<Option<Received>> {
        if self.page.len() == 0 {
            self.page = self.next_page(usize::MAX).await?.into_iter();
        }
        Ok(self.page.next().map(|delivery| Received::from_wire(&delivery.message)))
    }

    /// Returns up to `max` messages. The page is empty only at the end of the queue.
    #[doc(hidden)]
    pub async fn next_page(&mut self, max: usize) -> Result<Vec<Delivery>> {
        while let Some(request) = &mut self.next_request {
            let max = request.max.min(max).min(self.sizer.begin_counted());
            let limited = Browse { max, ..request.clone() };
            let (reply, page) = self.link.ask([Command::Browse(limited.into())]).await?;
            self.sizer.finish(&page);
            match reply {
                Reply::BrowseDone(Some(cursor)) => request.cursor = cursor,
                Reply::BrowseDone(None) => self.next_request = None,
                _ => return Err(Error::unexpected_reply()),
            }
            if !page.is_empty() {
                return Ok(page);
            }
        }
        Ok(Vec::new())
    }
}

impl fmt::Debug for Browser {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Browser").field("fetched", &self.page.len()).finish_non_exhaustive()
    }
}

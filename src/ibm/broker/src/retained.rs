//! Finding the retained publications that match a command's topics.

use crate::broker::Broker;
use crate::glob::Glob;
use crate::publication::topic_in_stream;
use xmitq_core::message::{MAX_BODY, Name, Reason, Topic};
use xmitq_core::wire::command::{BATCH_BYTES, BrowseScope, Cursor, Delivery, MAX_BATCH};
use xmitq_manager::{Checked, ClientRequest};
use xmitq_store::Limit;

/// Converts each retained publication of the stream that a glob matches, and returns the results
/// with the oldest first. `convert` also returns each result's size in bytes. The call fails if
/// those sizes add up to more than `MAX_BODY`.
pub async fn collect<T>(
    broker: &Broker,
    stream: &Name,
    globs: &[Glob],
    convert: impl Fn(Topic, Delivery) -> (T, usize),
) -> Checked<Vec<T>> {
    let mut cursor = Cursor::default();
    let mut found = Vec::new();
    let mut total_bytes = 0;
    loop {
        let page = browse(broker, cursor.clone()).await?;
        if page.is_empty() {
            break;
        }
        for delivery in page {
            // Matching wildcards can take milliseconds, and connections share this thread.
            tokio::task::yield_now().await;
            let n = delivery.n;
            cursor[delivery.lane.index()] = n;
            let headers = delivery.message.content.headers();
            if let Some(topic) = topic_in_stream(&headers, stream)
                && globs.iter().any(|glob| glob.matches(topic))
            {
                let (converted, bytes) = convert(topic.clone(), delivery);
                found.push((n, converted));
                total_bytes += bytes;
            }
        }
        if total_bytes > MAX_BODY {
            let why = "the matching retained publications total more than 100 MiB; use a more \
                       specific topic";
            return Err(Reason::TooBig.because(why));
        }
    }
    found.sort_by_key(|(n, _)| *n);
    Ok(found.into_iter().map(|(_, converted)| converted).collect())
}

async fn browse(broker: &Broker, cursor: Cursor) -> Checked<Vec<Delivery>> {
    let queue = Name::retained().into();
    let limit = Limit { messages: MAX_BATCH, bytes: BATCH_BYTES };
    let request =
        |reply| ClientRequest::Browse { queue, limit, cursor, scope: BrowseScope::All, reply };
    broker.agent.store.ask(request).await
}

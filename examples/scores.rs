//! Prints the events that were published under Sport/Soccer since this program last ran, and then
//! prints each new event.
//!
//! Run `cargo run --example scores -- FILE`, and then
//! `xmitq publish Sport/Soccer/Event/ScoreUpdate 1-0`. FILE is an agent's or a client's
//! `xmitq.toml`.

use xmitq::{Client, Destination, Error, Settings, Subscription};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let file = std::env::args().nth(1).unwrap_or("xmitq.toml".into());
    let client = Client::connect(&Settings::load(file)?).await?;
    let mut scores =
        client.subscribe(Subscription::new("Sport/Soccer/#").durable("scores")).await?;
    loop {
        let event = scores.receive().await?;
        if let (Some(Destination::Topic(topic)), Some(text)) = (&event.destination, event.text()) {
            println!("{topic}: {}", text.escape_debug());
        }
        event.acknowledge().await?;
    }
}

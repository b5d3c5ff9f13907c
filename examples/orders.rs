//! Puts a thousand orders without waiting for each, and then gets the large orders.
//!
//! Run `cargo run --example orders -- FILE`, where FILE is an agent's or a client's `xmitq.toml`.

use std::time::Duration;
use xmitq::{Client, Error, Message, Settings, Source};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let file = std::env::args().nth(1).unwrap_or("xmitq.toml".into());
    let client = Client::connect(&Settings::load(file)?).await?;

    let mut receipts = Vec::new();
    for number in 1..=1000 {
        let order = Message::new(format!("order {number}")).with("total", f64::from(number) / 2.0);
        receipts.push(client.send("INBOX", &order).await?);
    }
    for receipt in receipts {
        receipt.await?;
    }

    let mut large = client.consumer(Source::queue("INBOX").selector("total > 499")).await?;
    while let Some(order) = large.get(Duration::ZERO).await? {
        println!("{}", order.text().unwrap_or_default());
        order.acknowledge().await?;
    }
    client.close().await;
    Ok(())
}

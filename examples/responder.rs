//! Gives each request on REQUESTS exactly one reply, whatever crashes.
//!
//! `cargo run --example responder -- FILE`, and then `xmitq request REQUESTS hello`.

use std::convert::Infallible;
use std::time::Duration;
use xmitq::{Client, Delivery, Destination, Error, Settings};

const PAUSE: Duration = Duration::from_millis(250);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let settings = Settings::load(std::env::args().nth(1).unwrap_or("xmitq.toml".into()))?;
    loop {
        // Even an unknown outcome needs no care: either the reply was made and the request is
        // gone, or the request comes again.
        let Err(error) = serve(&settings).await;
        if let Error::Invalid(_) = error {
            return Err(error);
        }
        eprintln!("{error}; connecting again");
        tokio::time::sleep(PAUSE).await;
    }
}

async fn serve(settings: &Settings) -> Result<Infallible, Error> {
    let client = Client::connect(settings).await?;
    let mut requests = client.consumer("REQUESTS").await?;
    loop {
        let request = requests.receive().await?;
        let is_temporary = matches!(&request.reply_to, Some(Destination::Queue(to)) if to.starts_with("SYSTEM.TEMP."));
        match answer(&client, &request).await {
            // Whoever asked has gone, with its queue.
            Err(error) if is_temporary && error.reason() == Some("unknown_queue") => {
                request.acknowledge().await?
            }
            // Dropping it gives it back, and at `max_deliveries` it becomes a dead letter.
            Err(error @ Error::Refused { .. }) => {
                eprintln!("cannot reply: {error}");
                tokio::time::sleep(PAUSE).await;
            }
            outcome => outcome?,
        }
    }
}

async fn answer(client: &Client, request: &Delivery) -> Result<(), Error> {
    let mut transaction = client.transaction();
    if let Some(to) = &request.reply_to {
        let reply = request.reply(request.text().unwrap_or_default().to_uppercase());
        transaction.put(to, &reply.pass_identity(request))?;
    }
    transaction.acknowledge(request);
    transaction.commit().await
}

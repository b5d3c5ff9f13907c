//! Sends exactly one reply to each request on REQUESTS, even if this program or the agent crashes.
//!
//! Run `cargo run --example responder -- FILE`, and then `xmitq request REQUESTS hello`. FILE is an
//! agent's or a client's `xmitq.toml`.

use std::convert::Infallible;
use std::time::Duration;
use xmitq::{Client, Delivery, Destination, Error, Reason, Settings};

const PAUSE: Duration = Duration::from_millis(250);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let file = std::env::args().nth(1).unwrap_or("xmitq.toml".into());
    let settings = Settings::load(file)?;
    loop {
        // Even an unknown outcome needs no special handling. Either the reply was put and the
        // request removed, or neither happened and the request comes again.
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
        match reply(&client, &request).await {
            // The requester has disconnected, and its temporary queue has been deleted.
            Err(error)
                if error.refusal() == Some(Reason::UnknownQueue)
                    && has_temporary_reply_queue(&request) =>
            {
                request.acknowledge().await?;
            }
            // Dropping the request releases it, and at `max_deliveries` it becomes a dead letter.
            Err(error @ Error::Refused { .. }) => {
                eprintln!("cannot reply to the request: {error}");
                tokio::time::sleep(PAUSE).await;
            }
            outcome => outcome?,
        }
    }
}

fn has_temporary_reply_queue(request: &Delivery) -> bool {
    matches!(&request.reply_to, Some(Destination::Queue(name)) if name.starts_with("SYSTEM.TEMP."))
}

/// Puts the reply and removes the request, in one transaction.
async fn reply(client: &Client, request: &Delivery) -> Result<(), Error> {
    let mut transaction = client.transaction();
    if let Some(to) = &request.reply_to {
        let reply = request.reply(request.text().unwrap_or_default().to_uppercase());
        transaction.put(to, &reply.pass_identity(request))?;
    }
    transaction.acknowledge(request);
    transaction.commit().await
}

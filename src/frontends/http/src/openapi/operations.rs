//! Describes each operation of the API: its path, its parameters and its responses.

use super::parameters::{self, string};
use crate::admin::{Notes, RepairResponse};
use crate::browse::Page;
use crate::get::LeasedMessages;
use crate::history::{MAX_FIGURES, Samples};
use crate::monitoring::{Health, Routes, User};
use crate::problem::ProblemBody;
use crate::put::Receipt;
use utoipa::ToSchema;
use utoipa::openapi::path::{HttpMethod, OperationBuilder};
use utoipa::openapi::request_body::{RequestBody, RequestBodyBuilder};
use utoipa::openapi::schema::{KnownFormat, ObjectBuilder, SchemaFormat, SchemaType};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{
    Components, Content, InfoBuilder, OpenApi, OpenApiBuilder, Paths, Ref, Response,
    ResponseBuilder, Tag,
};
use xmitq_core::wire::status::Status;

const OVERVIEW: &str = "Put and get messages, and watch and operate an agent. Parameters go in the \
    URL, and one that a request does not take is an error. A / or % in the name of a queue or a \
    channel is written %2F or %25. Later versions may add fields to responses.";

const MESSAGES: &str = "Messages";
const OPERATING: &str = "Operating";
const MONITORING: &str = "Monitoring";

pub fn describe_api() -> OpenApi {
    let mut api = Api::default();
    describe_puts(&mut api);
    describe_gets(&mut api);
    describe_channel_commands(&mut api);
    describe_dead_letters(&mut api);
    describe_monitoring(&mut api);
    describe_errors(&mut api);

    let password = SecurityScheme::Http(Http::new(HttpAuthScheme::Basic));
    let certificate =
        SecurityScheme::MutualTls { description: None, deprecated: None, extensions: None };
    api.components.add_security_scheme("password", password);
    api.components.add_security_scheme("certificate", certificate);
    let no_scopes: [&str; 0] = [];
    let security = [
        SecurityRequirement::new("password", no_scopes),
        SecurityRequirement::new("certificate", no_scopes),
        // An empty requirement stands for an anonymous request.
        SecurityRequirement::default(),
    ];
    OpenApiBuilder::new()
        .info(InfoBuilder::new().title("xmitq").version("1").description(Some(OVERVIEW)))
        .security(Some(security))
        .tags(Some([MESSAGES, OPERATING, MONITORING].map(Tag::new)))
        .paths(api.paths)
        .components(Some(api.components))
        .build()
}

fn describe_puts(api: &mut Api) {
    let repeated =
        api.json::<Receipt>("The key has been seen with this body, so nothing new is stored.");
    let in_memory = api.json::<Receipt>("A non-persistent message is in memory.");

    let put = operation(MESSAGES, "put", "Put a message")
        .description(Some("Needs `put`."))
        .parameters(Some(parameters::put()))
        .request_body(Some(message_body()))
        .response("200", repeated.clone())
        .response("201", api.json::<Receipt>("The message is synced to disk."))
        .response("202", in_memory.clone());
    api.post("/v1/queues/{queue}/messages", put);

    let synced = "Every copy for a durable subscription or a queue is synced to disk.";
    let publish = operation(MESSAGES, "publish", "Publish a message")
        .description(Some("Needs `publish`."))
        .parameters(Some(parameters::publish()))
        .request_body(Some(message_body()))
        .response("200", repeated)
        .response("201", api.json::<Receipt>(synced))
        .response("202", in_memory);
    api.post("/v1/topics/{topic}/messages", publish);
}

fn describe_gets(api: &mut Api) {
    let browse = operation(MESSAGES, "browse", "Read messages without removing them")
        .description(Some("Needs `browse` or `get`."))
        .parameters(Some(parameters::browse()))
        .response("200", api.json::<Page>("A page."));
    api.get("/v1/queues/{queue}/messages", browse);

    let description =
        "Needs `get`. The messages return to their queue unless the lease is acknowledged in time.";
    let lease = operation(MESSAGES, "lease", "Get messages by lease")
        .description(Some(description))
        .parameters(Some(parameters::create_lease()))
        .response("200", api.json::<LeasedMessages>("The messages are held for the client."))
        .response("204", Response::new("No message came in time."));
    api.post("/v1/queues/{queue}/leases", lease);

    for (action, summary, description) in [
        (
            "acknowledge",
            "Remove a lease's messages",
            Some("The removal is synced before the response is sent. The request may be repeated."),
        ),
        (
            "release",
            "Give a lease's messages back",
            Some("The messages count as delivered once more."),
        ),
        ("renew", "Restart a lease's term", None),
    ] {
        let update = operation(MESSAGES, action, summary)
            .description(description)
            .parameters(Some(parameters::update_lease()))
            .response("204", Response::new("Done."));
        api.post(&format!("/v1/leases/{{lease}}/{action}"), update);
    }
}

fn describe_channel_commands(api: &mut Api) {
    for (action, summary, parameters) in [
        ("start", "Start a channel, or have a waiting channel connect now", parameters::channel()),
        ("stop", "Stop a channel until it is started, across restarts too", parameters::channel()),
        ("ping", "Check that the partner responds", parameters::channel()),
        ("skip", "Make a dead letter of the message that blocks a channel", parameters::channel()),
        ("resolve", "Decide what becomes of the messages in doubt", parameters::resolve_channel()),
    ] {
        let command = operation(OPERATING, &format!("{action}Channel"), summary)
            .description(Some("Needs `admin`."))
            .parameters(Some(parameters))
            .response("200", api.json::<Notes>("Done."));
        api.post(&format!("/v1/channels/{{channel}}/{action}"), command);
    }
}

fn describe_dead_letters(api: &mut Api) {
    let list = operation(OPERATING, "listDeadLetters", "Read the dead letters")
        .description(Some("Needs `browse` or `get` for their queue."))
        .parameters(Some(parameters::page()))
        .response("200", api.json::<Page>("A page."));
    api.get("/v1/dead-letters", list);

    for (action, summary, parameters) in [
        ("replay", "Send dead letters on to their destinations", parameters::replay_dead_letters()),
        ("discard", "Delete dead letters", parameters::discard_dead_letters()),
    ] {
        let repair = operation(OPERATING, &format!("{action}DeadLetters"), summary)
            .description(Some("Needs `admin`."))
            .parameters(Some(parameters))
            .response("200", api.json::<RepairResponse>("What was done, and what was left."));
        api.post(&format!("/v1/dead-letters/{action}"), repair);
    }
}

fn describe_monitoring(api: &mut Api) {
    let status = operation(MONITORING, "status", "What `xmitq status --json` prints")
        .response("200", api.json::<Status>("The status."));
    api.get("/v1/status", status);

    let description = format!(
        "A sample leaves out zeros, and has the {MAX_FIGURES} largest figures of each kind."
    );
    let history = operation(MONITORING, "history", "Depths and rates of the last hour")
        .description(Some(description))
        .parameters(Some(parameters::history()))
        .response("200", api.json::<Samples>("The samples, oldest first."));
    api.get("/v1/history", history);

    let routes = operation(MONITORING, "routes", "Where each remote queue and alias leads")
        .response("200", api.json::<Routes>("One route for each destination."));
    api.get("/v1/routes", routes);

    let user = operation(MONITORING, "user", "The user that the request is authenticated as")
        .response("200", api.json::<User>("The user."));
    api.get("/v1/user", user);

    let text = ResponseBuilder::new()
        .description("The metrics, in Prometheus's text format.")
        .content(mime::TEXT_PLAIN.as_ref(), Content::new(Some(string())));
    let metrics = operation(MONITORING, "metrics", "Metrics for Prometheus").response("200", text);
    api.get("/metrics", metrics);

    for (path, id, summary) in [
        ("/healthz", "health", "Whether the agent responds"),
        ("/readyz", "readiness", "Whether the store responds, and the agent is not stopping"),
    ] {
        let probe = operation(MONITORING, id, summary)
            .securities(Some([]))
            .response("200", api.json::<Health>("The check has passed."));
        api.get(path, probe);
    }
}

/// Defines the two responses that [`operation`] refers to.
fn describe_errors(api: &mut Api) {
    let refused = "Refused. With Retry-After, the same request may succeed later.";
    let unavailable = "The store is closed or full, or the agent is stopping. Nothing was done, \
                       unless the reason is outcome_unknown.";
    for (name, description) in [("Refused", refused), ("Unavailable", unavailable)] {
        let response = api.json::<ProblemBody>(description);
        api.components.responses.insert(name.into(), response.into());
    }
}

/// Starts the description of an operation, with the errors that any request may get.
fn operation(tag: &str, id: &str, summary: &str) -> OperationBuilder {
    OperationBuilder::new()
        .tag(tag)
        .operation_id(Some(id))
        .summary(Some(summary))
        .response("4XX", Ref::from_response_name("Refused"))
        .response("5XX", Ref::from_response_name("Unavailable"))
}

fn message_body() -> RequestBody {
    let bytes = string().format(Some(SchemaFormat::KnownFormat(KnownFormat::Binary)));
    let any_json = ObjectBuilder::new().schema_type(SchemaType::AnyValue);
    let description = "The message's body, stored as it comes. Its Content-Type is kept with it.";
    RequestBodyBuilder::new()
        .description(Some(description))
        .content(mime::APPLICATION_OCTET_STREAM.as_ref(), Content::new(Some(bytes)))
        .content(mime::TEXT_PLAIN.as_ref(), Content::new(Some(string())))
        .content(mime::APPLICATION_JSON.as_ref(), Content::new(Some(any_json)))
        .build()
}

/// The operations that have been described so far, and the schemas that they refer to.
#[derive(Default)]
struct Api {
    paths: Paths,
    components: Components,
}

impl Api {
    fn get(&mut self, path: &str, operation: OperationBuilder) {
        self.paths.add_path_operation(path, vec![HttpMethod::Get], operation);
    }

    fn post(&mut self, path: &str, operation: OperationBuilder) {
        self.paths.add_path_operation(path, vec![HttpMethod::Post], operation);
    }

    /// Returns a response whose body is a `T`, and adds the schemas of `T` and of its fields.
    fn json<T: ToSchema>(&mut self, description: &str) -> Response {
        let mut schemas = vec![(T::name().into_owned(), T::schema())];
        T::schemas(&mut schemas);
        self.components.schemas.extend(schemas);
        let content = Content::new(Some(Ref::from_schema_name(T::name())));
        ResponseBuilder::new()
            .description(description)
            .content(mime::APPLICATION_JSON.as_ref(), content)
            .build()
    }
}

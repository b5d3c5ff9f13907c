//! Describes each operation of the API: its path, its parameters and its responses.

use super::parameters::{self, string};
use crate::admin::{Notes, RepairResponse};
use crate::browse::Page;
use crate::get::LeasedMessages;
use crate::monitoring::{Health, Routes, User};
use crate::problem::ProblemBody;
use crate::put::Receipt;
use crate::samples::{MAX_FIGURES, Samples};
use crate::sessions::SessionResponse;
use utoipa::ToSchema;
use utoipa::openapi::path::{HttpMethod, OperationBuilder};
use utoipa::openapi::request_body::{RequestBody, RequestBodyBuilder};
use utoipa::openapi::schema::{KnownFormat, ObjectBuilder, SchemaFormat, SchemaType};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{
    Components, Content, InfoBuilder, OpenApi, OpenApiBuilder, Paths, Ref, Response,
    ResponseBuilder, Tag,
};
use xmitq_admin::DeadLetterGroups;
use xmitq_core::wire::status::Status;
use xmitq_core::wire::trace::Trace;

const OVERVIEW: &str = "Use this API to put and get messages, and to monitor and operate an xmitq \
                        agent. Pass parameters in the URL. A request with an unknown parameter is \
                        refused. In a queue name or a channel name, encode / as %2F and % as %25. \
                        Later versions may add fields to responses.";

const MESSAGES: &str = "Messages";
const OPERATING: &str = "Operating";
const MONITORING: &str = "Monitoring";

pub fn describe_api() -> OpenApi {
    let mut api = Api::default();
    describe_puts(&mut api);
    describe_gets(&mut api);
    describe_channel_commands(&mut api);
    describe_dead_letters(&mut api);
    describe_queue_commands(&mut api);
    describe_sessions(&mut api);
    describe_monitoring(&mut api);
    describe_errors(&mut api);

    let password = SecurityScheme::Http(Http::new(HttpAuthScheme::Basic));
    let certificate =
        SecurityScheme::MutualTls { description: None, deprecated: None, extensions: None };
    api.components.add_security_scheme("password", password);
    api.components.add_security_scheme("certificate", certificate);
    api.components
        .add_security_scheme("session", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    let no_scopes: [&str; 0] = [];
    let security = [
        SecurityRequirement::new("password", no_scopes),
        SecurityRequirement::new("certificate", no_scopes),
        SecurityRequirement::new("session", no_scopes),
        // An empty requirement means an anonymous request.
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
    let repeated = api.json::<Receipt>(
        "The request repeats an earlier request that had the same dedupe key and body, so the \
         message was not stored again.",
    );
    let in_memory =
        api.json::<Receipt>("The message is non-persistent, and is not synced to disk.");

    let put = operation(MESSAGES, "put", "Put a message")
        .description(Some("Requires the `put` permission for the queue."))
        .parameters(Some(parameters::put()))
        .request_body(Some(message_body()))
        .response("200", repeated.clone())
        .response("201", api.json::<Receipt>("The message is stored and synced to disk."))
        .response("202", in_memory.clone());
    api.post("/v1/queues/{queue}/messages", put);

    let synced = "The message is published. The copies that go to durable subscriptions or to \
                  queues are synced to disk.";
    let publish = operation(MESSAGES, "publish", "Publish a message")
        .description(Some("Requires the `publish` permission for the topic."))
        .parameters(Some(parameters::publish()))
        .request_body(Some(message_body()))
        .response("200", repeated)
        .response("201", api.json::<Receipt>(synced))
        .response("202", in_memory);
    api.post("/v1/topics/{topic}/messages", publish);
}

fn describe_gets(api: &mut Api) {
    let browse = operation(MESSAGES, "browse", "Read messages without removing them")
        .description(Some("Requires the `browse` or `get` permission for the queue."))
        .parameters(Some(parameters::browse()))
        .response("200", api.json::<Page>("One page of messages."));
    api.get("/v1/queues/{queue}/messages", browse);

    let bytes = string().format(Some(SchemaFormat::KnownFormat(KnownFormat::Binary)));
    let body = ResponseBuilder::new()
        .description("The body, exactly as it is stored.")
        .content(mime::APPLICATION_OCTET_STREAM.as_ref(), Content::new(Some(bytes)));
    let download = operation(MESSAGES, "download", "Download the body of one message")
        .description(Some("Requires the `browse` or `get` permission for the queue."))
        .parameters(Some(parameters::download()))
        .response("200", body);
    api.get("/v1/queues/{queue}/body", download);

    let description = "Shows only the steps on queues that the user may browse. A user with the \
                       `admin` permission sees all queues.";
    let trace = operation(MESSAGES, "trace", "Find out what has happened to a message")
        .description(Some(description))
        .parameters(Some(parameters::trace()))
        .response("200", api.json::<Trace>("What is known, which may be nothing."));
    api.get("/v1/trace", trace);

    let description = "Requires the `get` permission for the queue. The messages return to their \
                       queue unless the lease is acknowledged before it expires.";
    let lease = operation(MESSAGES, "lease", "Get messages on a lease")
        .description(Some(description))
        .parameters(Some(parameters::create_lease()))
        .response("200", api.json::<LeasedMessages>("The messages are leased to the client."))
        .response("204", Response::new("No message was available within the `wait` time."));
    api.post("/v1/queues/{queue}/leases", lease);

    for (action, summary, description) in [
        (
            "acknowledge",
            "Acknowledge a lease, which removes its messages from the queue",
            Some(
                "The removal is synced to disk before the response is sent. It is safe to repeat \
                 the request.",
            ),
        ),
        (
            "release",
            "Release a lease, which returns its messages to the queue",
            Some("The delivery count of each message increases by one."),
        ),
        ("renew", "Renew a lease for its full duration, starting now", None),
    ] {
        let update = operation(MESSAGES, action, summary)
            .description(description)
            .parameters(Some(parameters::update_lease()))
            .response("204", Response::new("The request succeeded."));
        api.post(&format!("/v1/leases/{{lease}}/{action}"), update);
    }
}

fn describe_channel_commands(api: &mut Api) {
    for (action, summary, parameters) in [
        (
            "start",
            "Start a channel. If the channel is waiting to reconnect, it connects immediately",
            parameters::channel(),
        ),
        (
            "stop",
            "Stop a channel until it is started again, even if the agent restarts",
            parameters::channel(),
        ),
        ("ping", "Check that a channel's partner responds", parameters::channel()),
        (
            "skip",
            "Move the message that blocks a channel to the dead-letter queue",
            parameters::channel(),
        ),
        (
            "resolve",
            "Resend or discard a channel's in-doubt messages",
            parameters::resolve_channel(),
        ),
    ] {
        let command = operation(OPERATING, &format!("{action}Channel"), summary)
            .description(Some("Requires the `admin` permission."))
            .parameters(Some(parameters))
            .response("200", api.json::<Notes>("The command succeeded."));
        api.post(&format!("/v1/channels/{{channel}}/{action}"), command);
    }
}

fn describe_dead_letters(api: &mut Api) {
    let list = operation(OPERATING, "listDeadLetters", "List the dead letters")
        .description(Some("Requires the `browse` or `get` permission for the dead-letter queue."))
        .parameters(Some(parameters::list_dead_letters()))
        .response("200", api.json::<Page>("One page of dead letters."));
    api.get("/v1/dead-letters", list);

    let groups = operation(
        OPERATING,
        "groupDeadLetters",
        "Count the dead letters by reason and destination",
    )
    .description(Some("Requires the `browse` or `get` permission for the dead-letter queue."))
    .response("200", api.json::<DeadLetterGroups>("The counts."));
    api.get("/v1/dead-letters/groups", groups);

    for (action, summary, parameters) in [
        ("replay", "Send dead letters to their destinations again", parameters::move_messages()),
        ("discard", "Delete dead letters", parameters::discard_messages()),
    ] {
        let repair = operation(OPERATING, &format!("{action}DeadLetters"), summary)
            .description(Some("Requires the `admin` permission."))
            .parameters(Some(parameters))
            .response(
                "200",
                api.json::<RepairResponse>(
                    "How many dead letters were replayed or discarded. If the action failed for \
                     some dead letters, the response also says why.",
                ),
            );
        api.post(&format!("/v1/dead-letters/{action}"), repair);
    }
}

fn describe_queue_commands(api: &mut Api) {
    let repaired =
        api.json::<RepairResponse>("How many messages were affected, and why others were not.");
    let done = Response::new("The setting is stored.");
    for (action, summary, parameters, status, response) in [
        ("move", "Move messages to another queue", parameters::move_messages(), "200", &repaired),
        ("clear", "Delete messages", parameters::discard_messages(), "200", &repaired),
        ("inhibit", "Block puts or gets", parameters::inhibit(), "204", &done),
        ("allow", "Allow puts or gets again", parameters::inhibit(), "204", &done),
    ] {
        let command = operation(OPERATING, &format!("{action}Queue"), summary)
            .description(Some("Requires the `admin` permission."))
            .parameter(parameters::queue_name())
            .parameters(Some(parameters))
            .response(status, response.clone());
        api.post(&format!("/v1/queues/{{queue}}/{action}"), command);
    }
}

fn describe_sessions(api: &mut Api) {
    let sign_in = operation(OPERATING, "signIn", "Begin a session")
        .description(Some("Requires a user name and a password."))
        .response("200", api.json::<SessionResponse>("The session has begun."));
    api.post("/v1/session", sign_in);

    let sign_out = operation(OPERATING, "signOut", "End the session that the request belongs to")
        .response("204", Response::new("The session has ended."));
    api.paths.add_path_operation("/v1/session", vec![HttpMethod::Delete], sign_out);
}

fn describe_monitoring(api: &mut Api) {
    let status = operation(
        MONITORING,
        "status",
        "Get the agent's status, as `xmitq status --json` prints it",
    )
    .response("200", api.json::<Status>("The agent's status."));
    api.get("/v1/status", status);

    let description = format!(
        "Each sample has the fields `depths`, `arrivals` and `moved`. Each field contains at most \
         {MAX_FIGURES} values, and keeps the largest if there are more. Values that are zero are \
         omitted."
    );
    let history =
        operation(MONITORING, "history", "Get the queue depths and message rates of the last hour")
            .description(Some(description))
            .parameters(Some(parameters::history()))
            .response("200", api.json::<Samples>("The samples, oldest first."));
    api.get("/v1/history", history);

    let routes =
        operation(MONITORING, "routes", "List the destinations of each remote queue and alias")
            .response("200", api.json::<Routes>("One route for each destination."));
    api.get("/v1/routes", routes);

    let user = operation(MONITORING, "user", "Get the user that the request is authenticated as")
        .response("200", api.json::<User>("The user."));
    api.get("/v1/user", user);

    let text = ResponseBuilder::new()
        .description("The metrics, in Prometheus's text format.")
        .content(mime::TEXT_PLAIN.as_ref(), Content::new(Some(string())));
    let metrics =
        operation(MONITORING, "metrics", "Get metrics for Prometheus").response("200", text);
    api.get("/metrics", metrics);

    for (path, id, summary) in [
        ("/healthz", "health", "Liveness probe: check that the agent responds"),
        (
            "/readyz",
            "readiness",
            "Readiness probe: check that the store responds and the agent is not stopping",
        ),
    ] {
        let probe = operation(MONITORING, id, summary)
            .securities(Some([]))
            .response("200", api.json::<Health>("The check succeeded."));
        api.get(path, probe);
    }
}

/// Defines the two responses that [`operation`] refers to.
fn describe_errors(api: &mut Api) {
    let refused = "The request was refused. If the response has a Retry-After header, the same \
                   request may succeed later.";
    let unavailable = "The agent cannot handle the request now, for example because its store is \
                       closed or full, or because the agent is stopping. If `reason` is \
                       `outcome_unknown`, the request may have taken effect. Otherwise, the \
                       request had no effect.";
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
    let description = "The message body, which is stored exactly as it is sent. The request's \
                       Content-Type is stored with the message.";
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
